"""Position auctions against a naive loop."""

import numpy as np
import pandas as pd
import pytest

import floorwise as fw
from floorwise.auction.bids import Bids
from floorwise.auction.position import Position, VickreySlots
from floorwise.auction.second_price import SecondPrice
from floorwise.core.arrays import starts_of

WEIGHTS = (1.0, 0.6, 0.35)


def random_bids(rng, count=200, equal=False, varying=False):
    sizes = rng.integers(0, 8, count)
    amount = np.concatenate([-np.sort(-rng.integers(1, 9, size)) for size in sizes]) / 2
    quality = np.ones(len(amount)) if equal else rng.integers(1, 5, len(amount)) / 4
    slots = {"slots": np.repeat(rng.integers(0, 4, count), sizes) * 1.0} if varying else {}
    return Bids(amount, starts_of(sizes), numbers={"quality": quality, **slots})


def naive(ads, reserve, weights, pricing, step=lambda price: 0.0):
    ranked = sorted((ad for ad in ads if ad[0] >= reserve), key=lambda ad: -ad[0] * ad[1])
    scores, total = [bid * quality for bid, quality in ranked] + [0.0] * 4, 0.0
    for slot, ((bid, quality), weight) in enumerate(zip(ranked, weights, strict=False)):
        if pricing == "truthful":
            drops = -np.diff([*weights, 0])
            total += sum(drops[k] * max(reserve * quality, scores[k + 1]) for k in range(slot, len(weights)))
        else:
            to_keep_slot = scores[slot + 1] / quality
            raised = min(to_keep_slot + step(to_keep_slot), bid) if to_keep_slot else 0.0
            total += weight * quality * (bid if pricing == "own" else max(reserve, raised))
    return total


@pytest.mark.parametrize("varying", [False, True])
@pytest.mark.parametrize(
    ("mechanism", "pricing", "step"),
    [
        (Position(WEIGHTS), "next", lambda price: 0.0),
        (Position(WEIGHTS, increment=0.3), "next", lambda price: 0.3),
        (Position(WEIGHTS, increment="10%"), "next", lambda price: price / 10),
        (Position(WEIGHTS, increment="0:0.1,2.1:0.7"), "next", lambda price: 0.1 if price < 2.1 else 0.7),
        (Position(WEIGHTS, pricing="own"), "own", lambda price: 0.0),
        (VickreySlots(WEIGHTS), "truthful", None),
    ],
)
def test_clearing_and_curves_equal_a_naive_loop(rng, mechanism, pricing, step, varying):
    bids = random_bids(rng, varying=varying)
    curves = mechanism.gain_curves(bids)
    for reserves in rng.integers(0, 20, (8, len(bids))) / 4:
        expected = [
            naive(
                list(zip(bids.amount[a:b], bids.numbers["quality"][a:b], strict=False)),
                r,
                WEIGHTS[: int(bids.numbers["slots"][a]) if varying and b > a else 3],
                pricing,
                step,
            )
            for a, b, r in zip(bids.starts, bids.starts[1:], reserves, strict=False)
        ]
        sales = mechanism.clear(bids, reserves)
        assert sales.revenue == pytest.approx(expected)
        assert curves.earned(reserves) == pytest.approx(expected, abs=1e-9)
        assert curves.sold(reserves) == pytest.approx(sales.sold, abs=1e-9)


def test_one_slot_with_equal_qualities_is_second_price(rng):
    bids, reserves = random_bids(rng, equal=True), rng.integers(0, 10, 200) / 2
    assert Position((1.0,)).clear(bids, reserves).revenue == pytest.approx(SecondPrice().clear(bids, reserves).revenue)


@pytest.fixture
def ads(rng, by_bid):
    bids, quality = rng.lognormal(0, 0.5, (600, 5)), rng.uniform(0.01, 0.1, (600, 5))
    return bids, quality, by_bid(bids, ctr=quality, shown=rng.integers(1, 4, 600))


@pytest.mark.parametrize("reserve_on", ["bid", "score"])
def test_a_backtest_equals_the_naive_loop(ads, reserve_on):
    bids, quality, frame = ads
    log = fw.read_log(
        frame, auction="position", slots=WEIGHTS, quality="ctr", reserve_on=reserve_on, slot_count="shown"
    )
    reserve, shown = 1.0 if reserve_on == "bid" else 0.05, frame.groupby("auction_id").shown.first()
    pairs = np.stack([bids, quality] if reserve_on == "bid" else [bids * quality, np.ones_like(bids)], axis=2)
    expected = np.mean(
        [naive(each.tolist(), reserve, WEIGHTS[:count], "next") for each, count in zip(pairs, shown, strict=False)]
    )
    result = fw.backtest(reserve, log)
    outcomes = {each.name: each for each in result.outcomes}
    assert result.revenue == pytest.approx(expected)
    assert outcomes["clicks"].value * outcomes["price_per_click"].value == pytest.approx(expected)
    assert outcomes["filled_slots"].baseline_value == pytest.approx(shown.mean())


@pytest.mark.parametrize("cell", [-0.1, None])
def test_a_bad_quality_is_an_error_with_its_place(ads, tmp_path, cell):
    ads[2].loc[2000, "ctr"] = cell
    ads[2].to_csv(tmp_path / "ads.csv", index=False)
    with pytest.raises(fw.InputError, match=r"ads.csv, (row 2,?001|line 2,?002): ctr is"):
        fw.read_log(tmp_path / "ads.csv", auction="position", slots=WEIGHTS, quality="ctr")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"auction": "position", "slots": "0.5,1"}, "must not rise"),
        ({"auction": "position"}, "slots="),
        ({"auction": "second-price", "slots": "1,0.5"}, 'needs auction="position"'),
        ({"auction": "position", "slots": "1,0.5", "slot_count": "shown"}, "count slots"),
        ({"auction": "position", "slots": "1,0.5", "pricing": "own", "increment": 0.1}, "Leave out increment="),
        ({"auction": "first-price", "increment": 0.1}, 'increment= needs auction="second-price" or position or asc'),
        ({"auction": "second-price", "rivals": "known"}, 'rivals= needs auction="first-price"'),
        ({"auction": "second-price", "lower_limit": "ctr"}, 'lower_limit= needs winner="lowest"'),
        ({"increment": 0.1}, "increment= needs auction="),
    ],
)
def test_bad_options(ads, options, words):
    with pytest.raises(fw.InputError, match=words):
        fw.read_log(ads[2], **options)


def test_the_floor_that_suits_one_item_loses_with_three_slots(rng, by_bid):
    bids = -np.sort(-rng.lognormal(0, 1, (20_000, 4)))
    log = fw.read_log(
        by_bid(bids, False, position=np.tile([1, 2, 3, 0], (20_000, 1))), auction="position", slots=WEIGHTS
    )
    assert log.audit.replay_check.winners == 1
    assert fw.backtest(1.5, log).lift < fw.fit(log).backtest.lift - 0.03


@pytest.mark.parametrize("spelled", [int, bool, lambda clicked: "TRUE" if clicked else "false"])
def test_slot_weights_are_suggested_from_clicks_however_those_are_spelled(spelled):
    rows = [
        {"auction_id": auction, "bid": 3 - place + auction / 100, "position": place, "clicks": spelled(clicked)}
        for auction in range(80)
        for place, clicked in ((1, auction % 2 == 0), (2, auction % 8 == 0))
    ]
    with pytest.raises(fw.InputError, match=r"slots=\[1, 0\.25\]\."):
        fw.read_log(pd.DataFrame(rows), auction="position")
