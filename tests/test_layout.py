"""The shape of the code: imports run one way, as the architecture page says."""

import ast
import dataclasses
import re
from pathlib import Path

import floorwise
from benchmarks.harness import MISSED, missed_targets
from floorwise.auction.mechanisms import MECHANISMS, RuleOptions
from floorwise.core.draws import Draw

ROOT = Path(floorwise.__file__).parent
REPOSITORY = Path(__file__).parents[1]
ARCHITECTURE = (REPOSITORY / "docs" / "architecture.md").read_text(encoding="utf-8")
LAYERS = re.findall(r"^\| `([\w/.]+)` \|", ARCHITECTURE.partition("## The folders")[2].partition("##")[0], re.MULTILINE)
DOORS = {"__init__.py", "__main__.py", "bounds.py", "spark.py"}


def layer_of(path):
    """Return the place in the table of the innermost folder, or the file, that a module lies in."""
    names = [name for name in LAYERS if f"{path}/".startswith(name.removesuffix(".py") + "/")]
    return LAYERS.index(max(names, key=len))


def test_imports_run_one_way():
    """That holds for imports inside functions too, and for those that only serve annotations."""
    assert {path.parent.name for path in ROOT.glob("*/__init__.py")} <= set(LAYERS)
    for path in ROOT.rglob("*.py"):
        home = path.relative_to(ROOT).as_posix()
        imports = [node for node in ast.walk(ast.parse(path.read_text("utf-8"))) if isinstance(node, ast.ImportFrom)]
        for module in (node.module for node in imports if home not in DOORS and node.module.startswith("floorwise.")):
            imported = module.removeprefix("floorwise.").replace(".", "/")
            assert layer_of(imported) <= layer_of(home.removesuffix(".py")), f"{home} imports {module}"


def test_every_path_on_the_architecture_page_exists():
    paths = re.findall(r"`((?:\w+/)+\w+\.py)`", ARCHITECTURE)
    assert len(paths) > 30
    assert [path for path in paths if not ((ROOT / path).exists() or (REPOSITORY / path).exists())] == []


def test_every_option_of_a_mechanism_is_an_option_of_the_reader():
    for kind in MECHANISMS.values():
        assert {option.name for option in dataclasses.fields(kind)} <= set(RuleOptions.model_fields)


def test_no_two_random_draws_share_a_salt():
    salts = [draw + turn for draw in Draw for turn in range(41 if draw >= Draw.DONORS else 1)]
    assert len(set(salts)) == len(salts) == len(Draw.__members__) + 80


def test_the_page_of_missed_targets_is_current():
    assert MISSED.read_text(encoding="utf-8") == missed_targets()
