-- The database decides that an alert is due, so that it is raised once for the whole team.
-- Whichever member's machine claims it sends it.

CREATE FUNCTION mcp_cost.note_shares(terms mcp_cost.budgets, its_repository text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF terms.webhook IS NOT NULL THEN
        INSERT INTO mcp_cost.alerts
            (budget, kind, name, period, began, percent, member, spent, most, resets_at, due_at)
        SELECT terms.name, s.kind, s.name, s.period, s.began, percent, session_user,
            s.spent, s.most, s.resets_at, mcp_cost.clock()
        FROM mcp_cost.standing(terms.name, '{}', ARRAY[its_repository]) s,
            unnest(terms.alert_percents) percent
        WHERE s.spent > 0 AND 100.0 * s.spent >= percent * s.most::numeric
        ORDER BY percent
        ON CONFLICT DO NOTHING;
    END IF;
END $$;

-- A refusal is not yet a stop, since a client asks ahead of need. So the client says when it is.
CREATE FUNCTION mcp_cost.note_stop(of_budget text, its_key text, its_repository text) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    terms mcp_cost.budgets;
BEGIN
    SELECT * INTO terms FROM mcp_cost.budgets
        WHERE name = of_budget AND mcp_cost.may_spend(only_roles);
    IF NOT FOUND THEN
        RETURN '{"refused": "NOT_ALLOWED"}';
    END IF;
    INSERT INTO mcp_cost.stops
        VALUES (of_budget, session_user, its_key,
            mcp_cost.clock() AT TIME ZONE terms.timezone, its_repository)
        ON CONFLICT DO NOTHING;
    IF FOUND AND terms.webhook IS NOT NULL THEN
        INSERT INTO mcp_cost.alerts
            (budget, kind, name, period, began, percent, member, spent, most, resets_at, due_at)
        SELECT of_budget, kind, name, period, began, 0, session_user,
            spent, most, resets_at, mcp_cost.clock()
        FROM mcp_cost.standing(of_budget, ARRAY[session_user::text], ARRAY[its_repository])
        ORDER BY most - spent - held, kind <> 'team', resets_at DESC LIMIT 1
        ON CONFLICT DO NOTHING;
    END IF;
    RETURN '{}';
END $$;

-- The oldest alert that is due, if any. It is the caller's to send for a minute. One whose period
-- ended over a day ago is no longer news.
CREATE FUNCTION mcp_cost.claim_alert(of_budget text) RETURNS jsonb
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    UPDATE mcp_cost.alerts a SET due_at = mcp_cost.clock() + interval '1 minute'
    FROM mcp_cost.budgets b
    WHERE b.name = of_budget AND b.webhook IS NOT NULL AND mcp_cost.may_spend(b.only_roles)
        AND a.id = (
            SELECT id FROM mcp_cost.alerts
            WHERE budget = of_budget AND due_at <= mcp_cost.clock()
                AND resets_at > mcp_cost.clock() - interval '1 day'
            ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED)
    RETURNING to_jsonb(a) || jsonb_build_object(
        'webhook', b.webhook, 'resets_ms', (1000 * extract(epoch FROM a.resets_at))::bigint)
$$;

-- With no problem, it was sent.
CREATE FUNCTION mcp_cost.end_alert(of_budget text, its_id bigint, its_problem text) RETURNS jsonb
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    UPDATE mcp_cost.alerts a
    SET problem = its_problem, due_at = CASE WHEN its_problem IS NOT NULL THEN due_at END
    FROM mcp_cost.budgets b
    WHERE b.name = of_budget AND mcp_cost.may_spend(b.only_roles)
        AND a.budget = of_budget AND a.id = its_id AND a.due_at IS NOT NULL;
    SELECT '{}'::jsonb
$$;
