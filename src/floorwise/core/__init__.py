"""What every other folder uses. Nothing here imports from outside ``core``.

Data in memory:

- ``arrays``: array types, the seeded hash, and runs of rows. ``draws`` names every random draw.
- ``columns``: ``Table``, the one form that features take. ``frames`` makes it from a user's dataframe.
- ``dataset``: a log that is larger than memory, as a sample and parts.
- ``records``: the building blocks of model files.
- ``choices``: the three choices between revenue and sales that a fit offers.

Reading what people wrote:

- ``numbers``, ``dates`` and ``names``: cells and options in their many formats.
- ``personal``: telling personal data, so that it is kept out of results.
- ``prebid_fields``: the fields that a rule can name.

Saying what happened:

- ``errors`` and ``findings``: what stops a run, and what a user should know of one.
- ``callers``: naming an option as the terminal, Python or a settings file does. ``shell`` quotes a command.
- ``prices`` and ``words``: rounding prices, and writing figures.
- ``results``, ``notebook`` and ``progress``: results as JSON and in notebooks, and the steps of long work.
- ``outputs``: writing files safely. ``file_kinds`` tells what a file that would be replaced holds.

Speed:

- ``compiled``, ``allocation`` and ``simd``: numba kernels, their new arrays, and vector instructions.
- ``threads``: thread pools. ``blas`` keeps BLAS to one thread.
"""
