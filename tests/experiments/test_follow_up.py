"""The test that is offered after a fit."""

import shlex
from pathlib import Path

import pytest

from floorwise.auction.sides import SIDES
from floorwise.cli.main import run
from floorwise.core.choices import Choice
from floorwise.experiments.follow_up import lift_to_plan_for
from floorwise.ui import tasks


@pytest.mark.parametrize(
    ("winner", "low", "lift"),
    [("lowest", 0.078, 0.07), ("lowest", 0.025, None), ("lowest", 1.6, 1.0), ("highest", 0.078, None)],
)
def test_only_a_buyers_test_is_sized_for_a_larger_lift(winner, low, lift):
    chosen = Choice("most", low + 0.1, (low, low + 0.2), 0.8, None, True)
    assert lift_to_plan_for([chosen], SIDES[winner]) == lift


def test_the_command_that_the_page_shows_writes_the_same_plan(cli):
    cli("simulate level -n 4000 --auction first-price -o bids.csv")
    limits = {"method": "rules", "fields": "size", "min_sell_rate": 0.3, "min_floor": 0.2}
    commands = tasks.fit(["bids.csv"], {"auction": "first-price"}, limits)["commands"]
    offered = Path("test-plan.csv").read_text()
    Path("test-plan.csv").unlink()

    assert run(shlex.split(commands[-1])[1:]) == 0
    assert Path("test-plan.csv").read_text() == offered
