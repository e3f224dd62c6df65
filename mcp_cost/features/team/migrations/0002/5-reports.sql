-- A parameter is renamed on purpose. The first version's `team init` then fails here and changes
-- nothing, where it would have put back functions that heed no cap and no list of roles.
DROP FUNCTION mcp_cost.report(text, text, date, date);
CREATE FUNCTION mcp_cost.report(of_budget text, by_column text, since date, until date)
RETURNS TABLE (key text, amount numeric)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE by_column
            WHEN 'member' THEN c.member WHEN 'project' THEN c.project WHEN 'model' THEN m.key
            WHEN 'repository' THEN c.repository
            -- Every repository has a branch called main.
            WHEN 'branch' THEN CASE c.branch WHEN '' THEN ''
                ELSE coalesce(nullif(c.repository, ''), c.project) || ':' || c.branch END
            ELSE to_char(c.day, 'YYYY-MM-DD') END,
        sum(m.value::bigint)
    FROM mcp_cost.charges c, jsonb_each_text(c.models) m
    WHERE c.budget = of_budget
        AND c.day BETWEEN coalesce(since, '-infinity') AND coalesce(until, 'infinity')
    GROUP BY 1 ORDER BY 2 DESC, 1
$$;

-- A schema of their own, because USAGE on mcp_cost is the right to spend. Each view groups or
-- joins, so none can be written through.
CREATE SCHEMA IF NOT EXISTS mcp_cost_reports;

CREATE VIEW mcp_cost_reports.spend AS
SELECT c.budget, c.day, c.member, c.project, c.repository, c.branch, m.key AS model,
    sum(m.value::bigint) * 1e-8 AS usd
FROM mcp_cost.charges c, jsonb_each_text(c.models) m
GROUP BY c.budget, c.day, c.member, c.project, c.repository, c.branch, m.key;

CREATE VIEW mcp_cost_reports.limits AS
SELECT b.name AS budget, s.kind, s.name, s.period,
    s.most * 1e-8 AS limit_usd, s.spent * 1e-8 AS spent_usd, s.held * 1e-8 AS held_usd,
    s.increase * 1e-8 AS increase_usd, s.increase_ends_at, s.resets_at
FROM mcp_cost.budgets b, mcp_cost.standing(
    b.name,
    ARRAY(
        SELECT unnest(mcp_cost.capped(b.name, 'member'))
        UNION SELECT name FROM mcp_cost.increases WHERE budget = b.name AND kind = 'member'
        UNION SELECT member FROM mcp_cost.days
            WHERE budget = b.name AND day > mcp_cost.clock()::date - 32),
    mcp_cost.capped(b.name, 'repository')
) s;

CREATE VIEW mcp_cost_reports.stops AS
SELECT budget, day, member, repository, count(*) AS stops
FROM mcp_cost.stops GROUP BY budget, day, member, repository;

CREATE VIEW mcp_cost_reports.budgets AS
SELECT b.name AS budget, b.frozen, b.timezone, t.today, b.only_roles,
    CASE WHEN b.webhook IS NOT NULL THEN b.alert_percents END AS alert_percents, (
        SELECT problem FROM mcp_cost.alerts
        WHERE budget = b.name AND due_at IS NOT NULL AND problem IS NOT NULL
            AND resets_at > mcp_cost.clock() - interval '1 day'
        ORDER BY due_at DESC LIMIT 1
    ) AS alert_problem
FROM mcp_cost.budgets b, LATERAL (SELECT (mcp_cost.clock() AT TIME ZONE b.timezone)::date AS today) t;

-- As before, a schema's USAGE is the gate.
GRANT SELECT ON ALL TABLES IN SCHEMA mcp_cost_reports TO PUBLIC;
GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA mcp_cost TO PUBLIC;
