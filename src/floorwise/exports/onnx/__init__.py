"""Any model as an ONNX file, which runtimes in most languages can score.

- ``target``: builds the file, and checks it against the policy on sample rows.
- ``graph``: writing a graph as arithmetic.
- ``columns``: reading numbers, times and labels as a model's features do.
- ``models``, ``forest``: ``Policy.predict`` once more, as a graph.
- ``trees``: a forest's trees, as ONNX's own operator takes them.
"""
