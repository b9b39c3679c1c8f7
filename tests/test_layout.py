"""The shape of the code: imports run one way, and only a few places know which kind of auction they have."""

import ast
import dataclasses
import re
from pathlib import Path

import pytest

import floorwise
from floorwise.auction.mechanism import Mechanism
from floorwise.auction.mechanisms import MECHANISMS, RuleOptions
from floorwise.auction.procurement import Procurement
from floorwise.core.draws import Draw

ROOT = Path(floorwise.__file__).parent
ARCHITECTURE = (Path(__file__).parents[1] / "docs" / "architecture.md").read_text(encoding="utf-8")
LAYERS = re.findall(r"^\| `(\w+)` \|", ARCHITECTURE.partition("## The folders")[2].partition("##")[0], re.MULTILINE)
DOORS = {"__init__.py", "__main__.py", "bounds.py", "datasets.py", "spark.py"}


def depth(name):
    return LAYERS.index(name) if name in LAYERS else -1


def test_imports_run_one_way():
    assert {path.parent.name for path in ROOT.glob("*/__init__.py")} == set(LAYERS)
    for path in ROOT.rglob("*.py"):
        home = path.relative_to(ROOT).parts[0]
        tree = ast.parse(path.read_text(encoding="utf-8"))
        tree.body = [node for node in tree.body if not ast.unparse(node).startswith("if TYPE_CHECKING")]
        for node in ast.walk(tree):
            if home not in DOORS and isinstance(node, ast.ImportFrom) and node.module.startswith("floorwise."):
                assert depth(node.module.split(".")[1]) <= depth(home), f"{path} imports {node.module}"


def test_every_public_name_exists_and_is_documented():
    assert all(getattr(floorwise, name).__doc__ for name in floorwise.__all__)


#: The rules themselves, and the two registries that pair them with scenarios and with simulators.
MAY_KNOW_THE_KIND = ("auction/", "bidders/registry.py", "simulate/venues.py")
CLASSES = {kind.__name__ for kind in (*MECHANISMS.values(), Procurement)} | {"Buying", "BUYING", "SELLING", "Eager"}
OPTIONS = set(RuleOptions.model_fields) - {"auction"}
VALUES = {*MECHANISMS, "lowest", "highest", "lazy", "eager", "own", "next", "hidden", "known", "score"}
FLAG = re.compile(r"(^|_)(is_(tender|ceiling|ascending|position)|lowest_wins|hides_top_bid|given_values|first_price)$")
HOLDS_RULES = re.compile(r"(mechanism(\(\))?|stated|rules|options)$")


def reveals_the_kind(node):
    match node:
        case ast.Name(id=name):
            return name in CLASSES or bool(FLAG.search(name))
        case ast.Attribute(value=owner, attr=name):
            return bool(FLAG.search(name) or (name in OPTIONS and HOLDS_RULES.search(ast.unparse(owner))))
        case ast.Subscript(value=owner, slice=ast.Constant(value=key)):
            return key in OPTIONS and bool(HOLDS_RULES.search(ast.unparse(owner)))
        case ast.Call(func=ast.Attribute(value=owner, attr="get"), args=[ast.Constant(value=key), *_]):
            return key in OPTIONS and bool(HOLDS_RULES.search(ast.unparse(owner)))
        case ast.Call(func=ast.Name(id="getattr" | "hasattr"), args=[_, ast.Constant(value=key), *_]):
            return key in OPTIONS
        case ast.Compare(left=ast.Constant(value=key), comparators=[owner]) if key in OPTIONS:
            return bool(HOLDS_RULES.search(ast.unparse(owner)))
        case ast.Compare() | ast.MatchValue():
            return any(part.value in VALUES for part in ast.walk(node) if isinstance(part, ast.Constant))
    return False


def lines_that_reveal_the_kind(source):
    return sorted({node.lineno for node in ast.walk(ast.parse(source)) if reveals_the_kind(node)})


def test_only_the_rules_and_the_registries_know_the_kind_of_auction():
    paths = {path.relative_to(ROOT).as_posix(): path for path in ROOT.rglob("*.py")}
    assert not [
        f"{name}:{line}"
        for name, path in paths.items()
        if not name.startswith(MAY_KNOW_THE_KIND)
        for line in lines_that_reveal_the_kind(path.read_text(encoding="utf-8"))
    ]


@pytest.mark.parametrize(
    "line",
    [
        "isinstance(log.mechanism, Position)",
        "log.is_tender",
        "mechanism.hides_top_bid",
        "result.winner == 'lowest'",
        "log.auction in ('first-price', 'ascending')",
        "log.need_mechanism().per_buyer",
        "'slots' in mechanism.options",
        "mechanism.options.get('rivals')",
        "getattr(kind, 'reserve_on', None)",
    ],
)
def test_that_guard_sees_each_way_of_asking(line):
    assert lines_that_reveal_the_kind(line) == [1]


def test_the_pipeline_names_no_scenario():
    scenarios = {
        node.name
        for path in ROOT.glob("bidders/**/*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.ClassDef) and "phrase: ClassVar[str] =" in ast.unparse(node)
    }
    assert "BiddersAdjust" in scenarios
    for path in ROOT.glob("pipeline/*.py"):
        assert not scenarios & set(re.findall(r"\w+", path.read_text(encoding="utf-8"))), path


def test_a_mechanism_offers_no_flag_to_branch_on():
    for kind in MECHANISMS.values():
        shared = [name for name in dir(Mechanism) if not name.startswith("_")]
        assert not [name for name in shared if isinstance(getattr(kind(), name), bool)]
        assert {option.name for option in dataclasses.fields(kind)} <= OPTIONS


def test_no_two_random_draws_share_a_salt():
    salts = [draw + turn for draw in Draw for turn in range(41 if draw >= Draw.DONORS else 1)]
    assert len(set(salts)) == len(salts) == len(Draw.__members__) + 80
