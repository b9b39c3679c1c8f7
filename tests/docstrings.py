"""The public names, and what their docstrings hold."""

import doctest
import inspect
import re

import floorwise as fw

PUBLIC = {name: getattr(fw, name) for name in fw.__all__} | {
    f"{module}.{name}": getattr(getattr(fw, module), name)
    for module in ("bounds", "datasets", "experiment", "guide", "job", "spark")
    for name in getattr(fw, module).__all__
}


def sections_of(name):
    """Return the text under each heading of a name's own docstring."""
    _, *parts = re.split(r"^(\w+)\n-+\n", inspect.cleandoc(PUBLIC[name].__doc__), flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def names_in(section):
    entries = [line.partition(" : ")[0] for line in section.splitlines() if line[:1].strip()]
    return {name for entry in entries for name in entry.split(", ")}


def run_example(name, **given):
    example = doctest.DocTestParser().get_doctest(sections_of(name)["Examples"], given, name, None, 0)
    printed = []
    failed, tried = doctest.DocTestRunner(verbose=False).run(example, out=printed.append)
    assert tried and not failed, "".join(printed)
