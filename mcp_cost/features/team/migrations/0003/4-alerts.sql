-- A webhook's URL is a secret, so only the owner and the roles that it names are given an alert to
-- post. A named role may be a group.
CREATE FUNCTION mcp_cost.may_post(senders text[]) RETURNS boolean
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT mcp_cost.may_spend(senders || current_user::text)
$$;

-- The oldest alert that is due, if any. It is the caller's to send for a minute. One whose period
-- ended over a day ago is no longer news.
CREATE OR REPLACE FUNCTION mcp_cost.claim_alert(of_budget text) RETURNS jsonb
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    UPDATE mcp_cost.alerts a SET due_at = mcp_cost.clock() + interval '1 minute'
    FROM mcp_cost.budgets b
    WHERE b.name = of_budget AND b.webhook IS NOT NULL
        AND a.id = (
            SELECT id FROM mcp_cost.alerts
            WHERE budget = of_budget AND due_at <= mcp_cost.clock()
                AND resets_at > mcp_cost.clock() - interval '1 day'
                AND (SELECT mcp_cost.may_post(alert_senders) FROM mcp_cost.budgets
                    WHERE name = of_budget)
            ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED)
    RETURNING to_jsonb(a) || jsonb_build_object(
        'webhook', b.webhook, 'resets_ms', (1000 * extract(epoch FROM a.resets_at))::bigint)
$$;

-- With no problem, it was sent.
CREATE OR REPLACE FUNCTION mcp_cost.end_alert(of_budget text, its_id bigint, its_problem text)
RETURNS jsonb
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    UPDATE mcp_cost.alerts a
    SET problem = its_problem, due_at = CASE WHEN its_problem IS NOT NULL THEN due_at END
    FROM mcp_cost.budgets b
    WHERE b.name = of_budget AND mcp_cost.may_post(b.alert_senders)
        AND a.budget = of_budget AND a.id = its_id AND a.due_at IS NOT NULL;
    SELECT '{}'::jsonb
$$;
