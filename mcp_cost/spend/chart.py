"""Spend over time by model, against a limit, as SVG that needs no script."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import pygal  # type: ignore[import-untyped]
from pygal.etree import etree  # type: ignore[import-untyped]
from pygal.style import Style  # type: ignore[import-untyped]

from mcp_cost.money import dollars, microcents, show_usd
from mcp_cost.spend.scope import Calendar
from mcp_cost.spend.summary import Figures, Summary
from mcp_cost.text import printable

MOST_BARS = 180
# Okabe and Ito's colours, which colour-blind readers can tell apart. The last is for the rest.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#8c8c8c")
LIMIT_COLOUR = "#b3261e"
# A limit further above the tallest bar than this would flatten the chart.
_HEADROOM = 1.5


class _Canvas(NamedTuple):
    width: int
    height: int
    labels: int  # The most that fit along the bottom.


_SIZES = {
    "wide": _Canvas(1000, 300, 8),
    "medium": _Canvas(620, 280, 5),
    "narrow": _Canvas(340, 240, 3),
}


class Chart(NamedTuple):
    drawings: dict[str, str]  # For each size of screen, because an SVG's text shrinks with it.
    legend: dict[str, str]  # Each model's colour. The page lays it out, so that it can wrap.
    shows_limit: bool


def periods(summary: Summary, calendar: Calendar) -> list[str]:
    """The latest periods, oldest first, with the idle ones between them."""
    names: list[str] = []
    at_ms = summary.totals.last_ms
    while at_ms >= summary.totals.first_ms and len(names) < MOST_BARS:
        names.append(calendar.name(summary.by[0], at_ms))
        at_ms = calendar.bounds(summary.by[0], at_ms)[0] - 1
    return names[::-1]


def draw(summary: Summary, names: list[str], limit: int | None) -> Chart:
    costs = [summary.rows.get((name,), Figures()).cost_by("model") for name in names]
    peak = max(1, *(sum(by_model.values()) for by_model in costs))
    line = limit if limit is not None and limit <= _HEADROOM * peak else None
    own = list(summary.totals.cost_by("model"))[: len(_COLOURS) - 1]
    series = [(model, [by_model.pop(model, 0) for by_model in costs]) for model in own]
    if any(costs):
        series.append(("(other models)", [sum(by_model.values()) for by_model in costs]))
    drawings = {}
    for screen, size in _SIZES.items():
        chart = _empty(size, names, max(peak, line or 0))
        for model, amounts in series:
            label = printable(model, 80)
            chart.add(label, [_bar(label, name, n) for name, n in zip(names, amounts, strict=True)])
        chart.add_xml_filter(partial(_finish, chart=chart, limit=line))
        drawings[screen] = str(chart.render())
    legend = {printable(model, 80): colour for (model, _), colour in zip(series, _COLOURS)}
    return Chart(drawings, legend, line is not None)


def _empty(size: _Canvas, names: list[str], top: int) -> Any:
    gap = -(-len(names) // size.labels)
    return pygal.StackedBar(
        width=size.width,
        height=size.height,
        margin=8,
        range=(0, dollars(top) * 1.08),
        x_labels=names,
        x_labels_major=names[
            gap // 2 : len(names) - gap // 3 : gap
        ],  # A label at either end would be cut.
        show_minor_x_labels=False,
        truncate_label=-1,
        max_scale=8,
        show_legend=False,
        value_formatter=lambda usd: show_usd(microcents(usd)).removesuffix(".00"),
        disable_xml_declaration=True,
        js=[],
        style=Style(
            background="transparent",
            plot_background="transparent",
            foreground="#444",
            colors=_COLOURS,
            opacity="1",
            font_family="system-ui, sans-serif",
            guide_stroke_color="#ddd",
            major_guide_stroke_color="#ddd",
            label_font_size=12,
            major_label_font_size=12,
        ),
    )


def _bar(model: str, period: str, cost: int) -> dict[str, Any]:
    return {"value": dollars(cost), "label": f"{period}, {model}: {show_usd(cost)}"}


def _finish(root: Any, chart: Any, limit: int | None) -> Any:
    """Leave out what pygal's script would use, and give the browser's own tooltips its text."""
    root.remove(root.find("title"))
    for parent in list(root.iter()):
        for node in list(parent):
            if node.tag == "desc" and node.get("class") == "label":
                node.tag = "title"
            elif node.tag in ("script", "desc") or not isinstance(node.tag, str):
                parent.remove(node)
    if limit is not None:
        plot, y, width = chart.nodes["plot"], chart.view.y(dollars(limit)), chart.view.width
        dashes = f"stroke:{LIMIT_COLOUR};stroke-width:2;stroke-dasharray:8 5"
        etree.SubElement(plot, "path", {"class": "limit", "d": f"M0 {y}h{width}", "style": dashes})
    return root
