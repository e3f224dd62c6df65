"""CSV, FOCUS, the views for a dashboard, and OpenTelemetry."""

import csv
import io
import re
import socket
from contextlib import closing

import psycopg
import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest

from mcp_cost.errors import UserError
from mcp_cost.features.team import tab
from mcp_cost.features.team.backend import Expense
from mcp_cost.money import USD
from tests.support.home import REPO
from tests.support.postgres import PASSWORD

# FOCUS 1.2's mandatory columns. Only ChargeClass may be null for usage that is no correction.
MANDATORY = """BilledCost BillingAccountId BillingAccountName BillingCurrency BillingPeriodEnd
    BillingPeriodStart ChargeCategory ChargeClass ChargeDescription ChargePeriodEnd
    ChargePeriodStart ContractedCost EffectiveCost InvoiceIssuerName ListCost PricingQuantity
    PricingUnit ProviderName PublisherName ServiceCategory ServiceName"""


@pytest.fixture
def name(database, member, set_clock):
    name = database.budget(100, timezone="Europe/Berlin")
    set_clock("2026-10-25 12:00Z")  # The clocks go back, so this day has 25 hours.
    used = {
        **tab.entry("opus", "claude-code", "anthropic", "api", 3 * USD, 4 * USD, 2, 10, 20, 30),
        **tab.entry("haiku", "claude-code", "anthropic", "credits", 1, 1, 1, 5),
        **tab.entry("gpt", "codex", "openai", "plan", 7 * USD, 7 * USD, 1, 100),
    }
    member(name).record("a", Expense(0, "", "api", tab.lines(used), "example.com/a/api", "main"))
    member(name, "ben").record("b", Expense(2 * USD, "", '=SUM(1,"2")', {"opus": 2 * USD}))
    return name


def table(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_csv_keeps_every_digit_and_plan_use_apart_and_no_name_becomes_a_formula(owner, name):
    rows = table(owner("report", name, "--by", "project", "--csv"))
    fields = ("project", "billed_usd", "plan_usd", "unknown_payer_usd", "requests")
    assert [tuple(map(row.get, fields)) for row in rows] == [
        ("api", "3.00000001", "7", "0", "4"),
        ('\'=SUM(1,"2")', "0", "0", "2", "0"),
    ]
    assert "$5.00 of $100.00 spent" in owner("status", name)


def test_it_takes_the_periods_groupings_and_page_of_any_report(home, owner, name):
    def rows(*options, **env):
        return owner("report", *options, "--json", **env)["rows"]

    found = rows(name, "2026-10", "--by", "week", "--by", "member", "--by", "payer")
    assert [(row["week"], row["member"], row["payer"]) for row in found] == [
        *(("2026-10-19", "ana", payer) for payer in ("plan", "api", "credits")),
        ("2026-10-19", "ben", "unknown"),
    ]
    assert [row["usd"] for row in rows(name, "--app", "codex")] == [7]
    assert len(rows("2026-10-25", MCP_COST_TEAM_BUDGET=name)) == 2
    assert rows(name, "--until", "2026-10-24") == rows(name, "--since", "2026-10-26") == []
    owner("report", name, "--html", home.root / "team.html")
    page = (home.root / "team.html").read_text()
    assert all(text in page for text in (name, "ben", "example.com/a/api", "$7.00", "<svg"))


def test_focus_bills_no_plan_use_and_leaves_no_mandatory_column_empty(owner, name):
    rows = table(owner("report", name, "--focus"))
    assert {column for row in rows for column in MANDATORY.split() if not row[column]} == {
        "ChargeClass"
    }
    fields = ("BilledCost", "EffectiveCost", "ListCost", "PricingQuantity", "PricingUnit")
    assert [(row["ProviderName"], *map(row.get, fields)) for row in rows] == [
        ("OpenAI", "0", "0", "7", "100", "Tokens"),
        ("Anthropic", "0.00000001", "0.00000001", "0.00000001", "5", "Tokens"),
        ("Anthropic", "3", "3", "4", "60", "Tokens"),
        ("Anthropic", "2", "2", "2", "2", "Dollars"),
    ]
    expected = {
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
    assert expected.items() <= rows[1].items()
    assert table(owner("report", name, "--focus", "--since", "2026-10-26")) == []


def test_a_reader_sees_the_documented_views_and_can_neither_write_nor_spend(
    database, owner, member, name
):
    database.sql(f"CREATE ROLE dashboard LOGIN PASSWORD '{PASSWORD}'")
    owner("init", "--reader", "dashboard")
    assert member(name, "dashboard").reserve("a", Expense(1), 1000).code == "FORBIDDEN"
    page = (REPO / "docs/team-reports.md").read_text()
    documented = dict(re.findall(r"(?m)^\| `(mcp_cost_reports\.\w+)` \|.*\| (.*) \|$", page))
    assert len(documented) == 5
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
    member(name).reserve("h", Expense(USD), 1000)
    member(name).note("stop", "s", "")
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
            ("plan_use", "ana"): 7,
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
