"""What each kind of auction charges, worked out by hand at and around every tie."""

import numpy as np
import pytest

from floorwise.auction.ascending import Ascending
from floorwise.auction.bids import Bids
from floorwise.auction.first_price import FirstPrice
from floorwise.auction.lower_limit import VALID_FROM, MovingLimit
from floorwise.auction.position import Position
from floorwise.auction.procurement import VALID_UP_TO, Procurement
from floorwise.auction.sales import Reserves
from floorwise.auction.second_price import SecondPrice
from floorwise.core.columns import Categories

UNSOLD = []


def prices(mechanism, amounts, reserve, **numbers):
    """Clear the same auction twice over, so that a mix-up of auctions shows. A list gives each bid its own reserve."""
    count = len(amounts)
    numbers = {name: np.array(values * 2, float) for name, values in numbers.items()}
    bids = Bids(np.array(amounts * 2, float), np.arange(3) * count, numbers=numbers)
    by_bid = np.array(reserve * 2, float) if isinstance(reserve, list) else None
    sales = mechanism.sell(bids, Reserves(np.full(2, np.max(reserve), float), by_bid))
    first, second = (sales.price[sales.auction == auction].round(9).tolist() for auction in (0, 1))
    assert first == second
    return first


@pytest.mark.parametrize(
    ("mechanism", "amounts", "reserve", "expected"),
    [
        (SecondPrice(), [5, 3], 0, [3]),
        (SecondPrice(), [5, 3], 4, [4]),
        (SecondPrice(), [5, 3], 5, [5]),
        (SecondPrice(), [5, 3], 5.01, UNSOLD),
        (SecondPrice(0.5), [5, 0.5], 0, [1]),
        (SecondPrice(0.5), [5, 4.8], 0, [5]),
        (SecondPrice(0.5), [5], 0, [0]),
        (SecondPrice(per_buyer="lazy"), [5, 3], [6, 1], UNSOLD),
        (SecondPrice(per_buyer="lazy"), [5, 3], [1, 4], [3]),
        (SecondPrice(per_buyer="eager"), [5, 3], [6, 1], [1]),
        (SecondPrice(per_buyer="eager"), [5, 3], [1, 4], [1]),
        (SecondPrice(per_buyer="eager"), [5, 3], [1, 3], [3]),
        (FirstPrice(), [5, 3], 5, [5]),
        (FirstPrice(), [5, 3], 5.01, UNSOLD),
        (Ascending(), [5, 3], 4, [5]),
        (Ascending(), [5], 4, [4]),
        (Position((1.0, 0.5)), [5, 3, 2], 0, [3, 2]),
        (Position((1.0, 0.5)), [5, 3, 2], 3, [3, 3]),
        (Position((1.0, 0.5)), [5, 3, 2], 4, [4]),
        (Procurement(SecondPrice()), [0.3, 0.5], 0, [0.5]),
        (Procurement(SecondPrice()), [0.3, 0.5], 0.4, [0.4]),
        (Procurement(SecondPrice()), [0.3, 0.5], 0.3, [0.3]),
        (Procurement(SecondPrice()), [0.3, 0.5], 0.29, UNSOLD),
        (Procurement(SecondPrice()), [0.3], 0, [0.3]),
        (Procurement(SecondPrice()), [], 1, UNSOLD),
        (Procurement(FirstPrice()), [0.3, 0.5], 0.4, [0.3]),
    ],
)
def test_the_price(mechanism, amounts, reserve, expected):
    assert prices(mechanism, amounts, reserve) == expected


def test_a_slots_price_is_for_a_click_and_its_sale_is_a_share_of_those_offered():
    bids = Bids(np.array([5.0, 4.0]), np.array([0, 2]), numbers={"quality": np.array([0.5, 0.25])})
    sales = Position((0.8, 0.5, 0.2, 0.1)).clear(bids, np.array([1.0]))
    assert sales.price.tolist() == sales.quoted.tolist() == [2, 1]
    assert (sales.revenue[0], sales.sold[0]) == pytest.approx((2 * 0.8 * 0.5 + 1 * 0.5 * 0.25, 0.5))


@pytest.mark.parametrize(("reserve", "expected"), [(1, [3]), (2, [5]), (2.5, [5])])
def test_a_bid_counts_from_its_least_valid_reserve(reserve, expected):
    assert prices(MovingLimit(FirstPrice()), [5, 3], reserve, **{VALID_FROM: [2, np.nan]}) == expected


@pytest.mark.parametrize(("ceiling", "expected"), [(5.5, [3]), (6, [3]), (7, [5])])
def test_an_offer_counts_up_to_its_highest_valid_ceiling(ceiling, expected):
    assert prices(Procurement(FirstPrice()), [3, 5], ceiling, **{VALID_UP_TO: [6, np.nan]}) == expected


def test_an_advertiser_takes_one_slot_however_often_it_bids():
    bidder = Categories.from_values(["a", "a", "b"])
    bids = Bids(np.array([5.0, 4.0, 2.0]), np.array([0, 3]), bidder=bidder, has_repeats=True)
    assert Position((1.0, 0.5)).clear(bids, np.array([1.0])).price.tolist() == [2, 1]
