"""What a front end needs in order to lead someone from a file to a fit. ``floorwise ui`` is built on it.

- ``option_list.py``: the options that apply to a kind of sale, each with a plain title.
- ``previewing.py``: a file's first rows and their roles, and the kind of sale that it suggests.
- ``commands.py``: the command line and the settings file that stand for some options.
- ``examples.py``: simulated files to try.
"""

from floorwise.guide.commands import command_line, settings_text
from floorwise.guide.examples import EXAMPLES as EXAMPLES
from floorwise.guide.examples import write_example
from floorwise.guide.option_list import Option, Sale, options_for, options_of_roles
from floorwise.guide.previewing import Preview, preview

__all__ = [
    "Option",
    "Preview",
    "Sale",
    "command_line",
    "options_for",
    "options_of_roles",
    "preview",
    "settings_text",
    "write_example",
]
