"""Large files of simulated bids, quickly."""

from pathlib import Path

import duckdb


def write_bids(path: Path, rows: int, timed: bool = False) -> None:
    """Write about 2.5 lognormal bids an auction, from 20 bidders who may bid twice, on 200 sites.

    An auction's rows lie together, but for a few that change places with the next auction's.
    """

    def draw(key: str, salt: int) -> str:
        return f"((hash(hash({key}) + {salt}) >> 11) + 0.5) / 2 ** 53"

    normal = f"sqrt(-2 * ln({draw('i', 1)})) * cos(2 * pi() * {draw('i', 2)})"
    time = f"TIMESTAMP '2026-01-01' + to_seconds(a * {28 * 86400} // {rows * 2 // 5}) AS time, " * timed
    duckdb.sql("SET enable_progress_bar = false")
    duckdb.sql(
        f"COPY (SELECT {10**11} + a AS auction_id, {time}'site-' || s AS site, 'buyer-' || hash(i) % 20 AS bidder, "
        f"round(exp({draw('s', 3)} + 0.5 * {normal}), 4) AS bid FROM (SELECT i, floor(0.4 * i + "
        f"{draw('i', 4)})::BIGINT AS a, "
        f"floor(200 ** ({draw('a', 5)}))::INTEGER AS s FROM range({rows}) t(i))) TO '{path}'"
    )
