-- Views only gain columns, at their ends, so that what a dashboard has built on them stays.

CREATE OR REPLACE VIEW mcp_cost_reports.spend AS
SELECT c.budget, c.day, c.member, c.project, c.repository, c.branch, i.model,
    coalesce(sum(i.cost) FILTER (WHERE i.payer <> 'plan'), 0) * 1e-8 AS usd,
    coalesce(sum(i.cost) FILTER (WHERE i.payer = 'plan'), 0) * 1e-8 AS plan_usd,
    sum(i.list_cost) * 1e-8 AS list_usd, i.app, i.provider, i.payer,
    sum(i.requests) AS requests, sum(i.input) AS input, sum(i.output) AS output,
    sum(i.cache_read) AS cache_read, sum(i.cache_write_5m) AS cache_write_5m,
    sum(i.cache_write_1h) AS cache_write_1h
FROM mcp_cost.charges c, mcp_cost.itemised(c.lines) i
GROUP BY c.budget, c.day, c.member, c.project, c.repository, c.branch,
    i.model, i.app, i.provider, i.payer;

CREATE OR REPLACE VIEW mcp_cost_reports.budgets AS
SELECT b.name AS budget, b.frozen, b.timezone, t.today, b.only_roles,
    CASE WHEN b.webhook IS NOT NULL THEN b.alert_percents END AS alert_percents,
    unsent.problem AS alert_problem, unsent.alerts AS alerts_unsent, b.alert_senders, b.contact,
    b.member_percent, b.member_day_limit * 1e-8 AS member_day_usd,
    b.member_week_limit * 1e-8 AS member_week_usd, b.member_month_limit * 1e-8 AS member_month_usd
FROM mcp_cost.budgets b,
    LATERAL (SELECT (mcp_cost.clock() AT TIME ZONE b.timezone)::date AS today) t,
    LATERAL (
        SELECT count(*) AS alerts, max(problem) AS problem FROM mcp_cost.alerts
        WHERE budget = b.name AND due_at IS NOT NULL
            AND resets_at > mcp_cost.clock() - interval '1 day'
    ) unsent;

-- DISTINCT, so that it cannot be written through.
CREATE VIEW mcp_cost_reports.members AS
SELECT DISTINCT budget, member, app, release, guarded, managed, seen_at FROM mcp_cost.sightings;

-- A schema's USAGE is the gate.
GRANT SELECT ON mcp_cost_reports.members TO PUBLIC;
GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA mcp_cost TO PUBLIC;
