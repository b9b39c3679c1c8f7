import ast
from pathlib import Path

import floorwise

LAYERS = ("core files auction stats checks policies deploy logs infer simulate learn evidence report jobs cli").split()  # noqa: SIM905
ROOT = Path(floorwise.__file__).parent
DOORS = {"__init__.py", "__main__.py", "bounds.py", "datasets.py", "spark.py"}


def depth(name):
    return LAYERS.index(name) if name in LAYERS else -1


def test_imports_run_one_way():
    assert {path.parent.name for path in ROOT.glob("*/__init__.py")} <= set(LAYERS)
    for path in ROOT.rglob("*.py"):
        home = path.relative_to(ROOT).parts[0]
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if home not in DOORS and isinstance(node, ast.ImportFrom) and node.module.startswith("floorwise."):
                assert depth(node.module.split(".")[1]) <= depth(home), f"{path} imports {node.module}"


def test_every_public_name_exists_and_is_documented():
    assert all(getattr(floorwise, name).__doc__ for name in floorwise.__all__)
