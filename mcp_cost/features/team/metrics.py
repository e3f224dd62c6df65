"""The team's figures as OpenTelemetry gauges. Only `team metrics` imports this."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from typing import NamedTuple

from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader, MetricExportResult
from opentelemetry.sdk.resources import Resource

from mcp_cost import __version__
from mcp_cost.errors import UserError
from mcp_cost.features.team import overview
from mcp_cost.features.team.postgres import Connection

_GAUGES = {
    "spend": ("{USD}", "Billed spend this month"),
    "plan_use": ("{USD}", "Use of subscriptions this month, at list price"),
    "limit": ("{USD}", "A limit, with any increase"),
    "limit.spent": ("{USD}", "Spend in a limit's current period"),
    "limit.held": ("{USD}", "What running sessions have reserved against a limit"),
    "stops": ("{stop}", "Stops at a team limit this month"),
}
_THIS_MONTH = """SELECT {1}, {2}
    FROM mcp_cost_reports.{0} JOIN mcp_cost_reports.budgets USING (budget)
    WHERE day >= date_trunc('month', today)::date GROUP BY {1}"""


class Point(NamedTuple):
    gauge: str
    value: float
    attributes: dict[str, str]


def points(connection: Connection) -> Iterator[Point]:
    names = ("budget", "member", "repository", "model")
    spend = _THIS_MONTH.format("spend", ", ".join(names), "sum(usd), sum(plan_usd)")
    for *labels, usd, plan_usd in connection.execute(spend):
        yield Point("spend", float(usd), dict(zip(names, labels)))
        if plan_usd:
            yield Point("plan_use", float(plan_usd), dict(zip(names, labels)))
    for row in overview.limits(connection):
        which = {"budget": row.budget, "kind": row.kind, "name": row.name, "period": row.period}
        yield Point("limit", float(row.limit_usd), which)
        yield Point("limit.spent", float(row.spent_usd), which)
        yield Point("limit.held", float(row.held_usd), which)
    stops = _THIS_MONTH.format("stops", "budget, member", "sum(stops)")
    for budget, member, count in connection.execute(stops):
        yield Point("stops", int(count), {"budget": budget, "member": member})


def export(found: list[Point]) -> None:
    """By hand, as the SDK's periodic reader only logs a failure."""
    reader = InMemoryMetricReader()
    # A fixed instance, or each run would start new series.
    resource = Resource.create({"service.name": "mcp-cost", "service.instance.id": "team"})
    provider = MeterProvider([reader], resource, shutdown_on_exit=False)
    meter = provider.get_meter("mcp_cost", __version__)
    gauges = {
        name: meter.create_gauge(f"mcp_cost.team.{name}", unit, about)
        for name, (unit, about) in _GAUGES.items()
    }
    for point in found:
        gauges[point.gauge].set(point.value, point.attributes)
    data = reader.get_metrics_data()
    if data is None:
        raise UserError("OTEL_SDK_DISABLED is set, so nothing was sent.")
    logging.getLogger("opentelemetry").setLevel(logging.CRITICAL)  # It quotes URLs and headers.
    if OTLPMetricExporter().export(data) is not MetricExportResult.SUCCESS:
        raise UserError(
            "The collector did not take the metrics. Check the OTEL_EXPORTER_OTLP_ variables, "
            "and that it accepts OTLP over HTTP."
        )
