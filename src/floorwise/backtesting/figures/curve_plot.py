"""The figure that a result's ``plot`` gives: a few curves, each in a panel of its own."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

import numpy as np

from floorwise.core.arrays import Floats
from floorwise.core.errors import InputError, suggestion
from floorwise.core.names import as_names
from floorwise.core.words import Words

#: What each line is called.
_TITLES = {
    "revenue": "{Revenue}",
    "sell_rate": "{Sell_rate}",
    "revenue_if_adjusted": "{Revenue} if bidders adjust",
    "sell_rate_if_adjusted": "{Sell_rate} if bidders adjust",
}
#: The name and the look of each floor that is marked.
_MARKS = {
    "today": ("Today's median {floor}", {"color": "#555555", "dash": "dash", "width": 2}),
    "proposed": ("New median {floor}", {"color": "#d9730d", "width": 2}),
}
_SMOOTH = {"color": "#1f63b5", "width": 3, "shape": "spline"}
_EXACT = {"color": "#b9cfea", "width": 1}
_PANELS = 4
_COLUMNS = 2
_PANEL_HEIGHT = 290  # in pixels, as is the next
_MARGINS_HEIGHT = 170
#: The share of a curve's points to which each local parabola is fitted.
_SMOOTHING_SPAN = 0.2
#: The room on each side of a curve, as a share of its width, so that a floor of 0 is not hidden by the axis.
_PADDING = 0.03


def plot_curves(
    curves: Iterable[Mapping[str, Any]], words: Words, line: str | None, segments: Sequence[str] | str | None
) -> Any:
    """Draw one line of each curve against the floor. ``curves`` have the fields of ``Curve``, the largest first."""
    from plotly.subplots import make_subplots

    shown = _chosen_curves(list(curves), segments)
    line = _chosen_line(shown[0], line)
    title = words.say(_TITLES[line])

    columns = min(len(shown), _COLUMNS)
    rows = math.ceil(len(shown) / columns)
    figure = make_subplots(rows, columns, subplot_titles=[escape(curve["name"]) for curve in shown])
    for index, curve in enumerate(shown):
        row, column = divmod(index, columns)
        _draw_panel(figure, curve, line, words, {"row": row + 1, "col": column + 1})

    figure.update_traces(showlegend=False, selector=lambda trace: trace.xaxis != "x")
    figure.update_xaxes(title_text=words.say("{Floor}"), title_standoff=4, zeroline=False)
    figure.update_yaxes(title_text=title, col=1)
    if line.startswith("sell_rate"):
        figure.update_yaxes(tickformat=".0%")
    return figure.update_layout(
        title_text=title + words.say(", with one {floor} for all of a panel's {auctions}"),
        template="plotly_white",
        height=_MARGINS_HEIGHT + rows * _PANEL_HEIGHT,
        legend={"orientation": "h", "yref": "container", "y": 0, "yanchor": "bottom"},
    )


def _chosen_curves(curves: list[Mapping[str, Any]], segments: Sequence[str] | str | None) -> list[Mapping[str, Any]]:
    if not curves:
        raise InputError("bad-option", "There is no curve to draw, since no auction has a bid. Check the log.")
    by_name = {curve["name"]: curve for curve in curves}
    names = [segments] if isinstance(segments, str) else as_names(segments)
    for name in names:
        if name not in by_name:
            raise InputError("bad-option", f"There is no curve for {name!r}. {suggestion(name, by_name)}")
    return [by_name[name] for name in names] or curves[:_PANELS]


def _chosen_line(curve: Mapping[str, Any], line: str | None) -> str:
    """Return the line that was asked for, or else the revenue that floors are learned from."""
    lines = [name for name in _TITLES if curve.get(name)]
    if line is None:
        return "revenue_if_adjusted" if "revenue_if_adjusted" in lines else "revenue"
    if line not in lines:
        raise InputError("bad-option", f"There is no line {line!r}. Choose from {', '.join(lines)}.")
    return line


def _draw_panel(figure: Any, curve: Mapping[str, Any], line: str, words: Words, place: dict[str, int]) -> None:
    """Draw a smooth line over the exact one, which still shows any cliff at a price that many bids share."""
    prices, values = curve["prices"], curve[line]

    def draw(name: str, x: Sequence[float], y: Sequence[float], look: Mapping[str, Any]) -> None:
        figure.add_scatter(x=x, y=y, name=name, legendgroup=name, mode="lines", line=look, **place)

    draw("Exact", prices, values, _EXACT)
    draw("Smoothed", prices, _smoothed(values).tolist(), _SMOOTH)
    for key, (name, look) in _MARKS.items():
        floor = curve[key][0]
        draw(words.say(name), [floor, floor], [min(values), max(values)], look)

    drawn = [*prices, *(curve[key][0] for key in _MARKS)]
    padding = _PADDING * (max(drawn) - min(drawn))
    if padding:
        figure.update_xaxes(range=[min(drawn) - padding, max(drawn) + padding], **place)


def _smoothed(values: Sequence[float]) -> Floats:
    """Apply a Savitzky-Golay filter, which keeps a peak's height better than a moving mean does."""
    from scipy.signal import savgol_filter

    window = 2 * round(_SMOOTHING_SPAN * len(values) / 2) + 1
    return np.clip(savgol_filter(values, window, polyorder=2), min(values), max(values))
