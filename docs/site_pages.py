"""Hooks for MkDocs, which gather the site's pages from the repository and write those of the API reference.

Each page keeps its path in the repository, so one relative link serves both the site and a code host.
"""

import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import griffe
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
RESULTS = "benchmarks/results/*.md"
PAGES = ("README.md", "CHANGELOG.md", "docs/*.md", RESULTS, "src/floorwise/data/README.md")
PICTURES = ("docs/*.png", "docs/*.svg", "benchmarks/results/*.png")
MODULES = (
    "floorwise",
    *(f"floorwise.{name}" for name in ("bounds", "datasets", "experiment", "guide", "job", "spark")),
)

ENTRY = re.compile(r"^(?P<names>\w+(, \w+)*)(?P<type> : .*)?$", re.MULTILINE)  # as in "top, second : arrays"
JOINT = "__and__"


def on_config(config):
    """Add the API pages and the benchmarks' results to the navigation."""
    sections = {title: pages for section in config.nav for title, pages in section.items()}
    sections["Python API"].extend(f"api/{module}.md" for module in MODULES)
    sections["Benchmarks"].extend(paths_matching(RESULTS))


def on_files(files, config):
    """Put the repository's pages in place of those that MkDocs found in ``docs``, and keep the theme's files."""
    of_theme = [file for file in files if file.src_dir != config.docs_dir]
    paths = paths_matching(*PAGES, *PICTURES)
    written = [File(path, str(ROOT), config.site_dir, config.use_directory_urls) for path in paths]
    generated = [File.generated(config, f"api/{module}.md", content=api_page(module)) for module in MODULES]
    return Files([*of_theme, *written, *generated])


def paths_matching(*patterns):
    return sorted(path.relative_to(ROOT).as_posix() for pattern in patterns for path in ROOT.glob(pattern))


def api_page(module_name):
    """Return a page on which mkdocstrings describes each public name of a module, functions first."""
    module = importlib.import_module(module_name)
    summary = inspect.getdoc(module).partition("\n\n")[0]
    names = sorted(module.__all__, key=lambda name: inspect.isclass(getattr(module, name)))
    return "\n\n".join([f"# {module_name}", summary, *(f"::: {module_name}.{name}" for name in names)])


class RuntimeDocstrings(griffe.Extension):
    """Show the docstrings that ``help`` shows. Some, like that of ``read_log``, get their options on import."""

    def on_package(self, *, pkg, **_):
        for module in MODULES:
            for name in importlib.import_module(module).__all__:
                path = f"{module}.{name}"
                rewrite(pkg.modules_collection[path].docstring, inspect.getdoc(pkgutil.resolve_name(path)))


def rewrite(docstring, text):
    """Give a docstring a new text, and keep Griffe from stating false defaults.

    Griffe takes the first choice in braces for the default. It also gives every name in a line such as
    ``min_floor, random_state`` the type and default of the first, so such names pass through its parser as one.
    """

    def plain_entry(match):
        return match["names"].replace(", ", JOINT) + re.sub("[`{}]", "", match["type"] or "")

    docstring.value = ENTRY.sub(plain_entry, text)
    for section in docstring.parsed:
        if section.kind.value in ("parameters", "attributes", "returns"):
            for entry in section.value:
                entry.name = entry.name.replace(JOINT, ", ")
