"""CSV, FOCUS, the views for a dashboard, and OpenTelemetry."""

import csv
import io
import re
import socket
from contextlib import closing
from decimal import Decimal

import psycopg
import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest

from mcp_cost.errors import UserError
from mcp_cost.features.team.backend import Spend
from mcp_cost.money import USD
from tests.support.home import REPO
from tests.support.postgres import PASSWORD


@pytest.fixture
def name(database, member, set_clock):
    name = database.budget(100, timezone="Europe/Berlin")
    set_clock("2026-10-25 12:00Z")  # The clocks go back, so this day has 25 hours.
    models = {"opus": 3 * USD, "haiku": 1}
    member(name).record("a", Spend(0, "", "api", models, "example.com/a/api", "main"))
    member(name, "ben").record("b", Spend(2 * USD, "", '=SUM(1,"2")', {"opus": 2 * USD}))
    return name


def table(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_csv_keeps_every_digit_and_no_name_becomes_a_formula(owner, name):
    assert table(owner("report", name, "--by", "project", "--csv")) == [
        {"project": "api", "usd": "3.00000001"},
        {"project": '\'=SUM(1,"2")', "usd": "2"},
    ]


def test_focus_rows_add_up_and_carry_utc_periods(owner, name):
    rows = table(owner("report", name, "--focus"))
    assert sum(Decimal(row["BilledCost"]) for row in rows) == Decimal("5.00000001")
    expected = {
        "BilledCost": "0.00000001",
        "BillingAccountId": name,
        "BillingCurrency": "USD",
        "BillingPeriodStart": "2026-09-30T22:00:00Z",
        "BillingPeriodEnd": "2026-10-31T23:00:00Z",
        "ChargePeriodStart": "2026-10-24T22:00:00Z",
        "ChargePeriodEnd": "2026-10-25T23:00:00Z",
        "SubAccountId": "ana",
        "Tags": '{"project": "api", "repository": "example.com/a/api", "branch": "main"}',
        "x_Model": "haiku",
    }
    assert expected.items() <= rows[0].items()
    assert table(owner("report", name, "--focus", "--since", "2026-10-26")) == []


def test_a_reader_sees_the_documented_views_and_can_neither_write_nor_spend(
    database, owner, member, name
):
    database.sql(f"CREATE ROLE dashboard LOGIN PASSWORD '{PASSWORD}'")
    owner("init", "--reader", "dashboard")
    assert member(name, "dashboard").reserve("a", 1, 1000).code == "FORBIDDEN"
    page = (REPO / "docs/team-reports.md").read_text()
    documented = dict(re.findall(r"(?m)^\| `(mcp_cost_reports\.\w+)` \|.*\| (.*) \|$", page))
    assert len(documented) == 4
    with closing(psycopg.connect(database.url("dashboard"), autocommit=True)) as reader:
        for view, columns in documented.items():
            found = reader.execute(f"SELECT * FROM {view}").description
            assert [column.name for column in found] == re.findall(r"`(\w+)`", columns)
            with pytest.raises(
                (psycopg.errors.ObjectNotInPrerequisiteState, psycopg.ProgrammingError)
            ):
                reader.execute(f"DELETE FROM {view}")
        (example,) = re.findall(r"(?s)```sql\n(SELECT.*?)```", page)
        rows = reader.execute(example.replace("'core'", f"'{name}'")).fetchall()
    assert [(who, float(usd)) for _, who, usd in rows] == [("ana", 3.00000001), ("ben", 2)]


def test_metrics_reach_a_collector(owner, member, receiver, name):
    member(name).reserve("h", USD, 1000)
    member(name).call(("note_stop", "s", ""))
    owner("metrics", OTEL_EXPORTER_OTLP_ENDPOINT=receiver.url)
    ((path, _, body),) = receiver.posts
    (resource,) = ExportMetricsServiceRequest.FromString(body).resource_metrics
    found = {}
    for metric in resource.scope_metrics[0].metrics:
        for point in metric.gauge.data_points:
            labels = {each.key: each.value.string_value for each in point.attributes}
            if labels["budget"] == name:
                key = (metric.name.removeprefix("mcp_cost.team."), labels.get("member"))
                found[key] = found.get(key, 0) + (point.as_double or point.as_int)
    assert path == "/v1/metrics"
    assert found == pytest.approx(
        {
            ("spend", "ana"): 3,
            ("spend", "ben"): 2,
            ("limit", None): 100,
            ("limit.spent", None): 5,
            ("limit.held", None): 1,
            ("stops", "ana"): 1,
        }
    )
    receiver.statuses = [401]
    with pytest.raises(UserError, match="did not take the metrics"):
        owner("metrics")


def test_with_no_collector_named_nothing_connects(owner, monkeypatch):
    monkeypatch.setattr(socket, "socket", None)
    monkeypatch.setattr(psycopg, "connect", None)
    with pytest.raises(UserError, match="No collector is named"):
        owner("metrics", OTEL_EXPORTER_OTLP_ENDPOINT="", OTEL_EXPORTER_OTLP_METRICS_ENDPOINT="")
