-- The team's limits, with those of the given members and repositories. One statement, so that a
-- charge is seen either as held or as spent.
CREATE OR REPLACE FUNCTION mcp_cost.standing(of_budget text, members text[], repositories text[])
RETURNS TABLE (
    kind text, name text, period text, began date, resets_at timestamptz,
    most bigint, spent bigint, held bigint, increase bigint, increase_ends_at timestamptz
)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    WITH live AS (
        SELECT * FROM mcp_cost.increases WHERE budget = of_budget AND ends_at > mcp_cost.clock()
    ), whose (kind, name) AS (
        SELECT 'team', ''
        UNION ALL SELECT 'member', unnest(members)
        UNION ALL SELECT 'repository', unnest(repositories)
    )
    SELECT w.kind, w.name, p.period, t.began::date,
        (t.began + ('1 ' || p.period)::interval) AT TIME ZONE b.timezone,
        base.most + coalesce(own.amount, 0),
        coalesce(CASE w.kind
            WHEN 'repository' THEN (
                SELECT sum(d.amount) FROM mcp_cost.repository_days d
                WHERE d.budget = b.name AND d.repository = w.name AND d.day >= t.began::date)
            ELSE (
                SELECT sum(d.amount) FROM mcp_cost.days d
                WHERE d.budget = b.name AND d.day >= t.began::date
                    AND (w.kind = 'team' OR d.member = w.name))
        END, 0)::bigint,
        coalesce((
            SELECT sum(h.amount - h.drawn) FROM mcp_cost.holds h
            WHERE h.budget = b.name AND NOT h.ended AND h.expires_at > mcp_cost.clock()
                AND w.name = CASE w.kind
                    WHEN 'member' THEN h.member WHEN 'repository' THEN h.repository ELSE '' END
        ), 0)::bigint,
        coalesce(own.amount, 0), own.ends_at
    FROM mcp_cost.budgets b
    CROSS JOIN LATERAL (
        VALUES ('day', b.day_limit, b.member_day_limit), ('week', b.week_limit, b.member_week_limit),
            ('month', b.month_limit, b.member_month_limit)
    ) p (period, most, each_member)
    CROSS JOIN LATERAL (
        SELECT date_trunc(p.period, mcp_cost.clock() AT TIME ZONE b.timezone) AS began
    ) t
    CROSS JOIN whose w
    LEFT JOIN mcp_cost.caps cap
        ON (cap.budget, cap.kind, cap.name, cap.period) = (b.name, w.kind, w.name, p.period)
    LEFT JOIN live own ON (own.kind, own.name, own.period) = (w.kind, w.name, p.period)
    LEFT JOIN live teams ON (teams.kind, teams.period) = ('team', p.period)
    CROSS JOIN LATERAL (
        SELECT CASE w.kind
            WHEN 'team' THEN p.most
            WHEN 'repository' THEN cap.amount
            ELSE coalesce(cap.amount, least(p.each_member,
                floor((p.most + coalesce(teams.amount, 0)) * b.member_percent / 100)::bigint))
        END AS most
    ) base
    WHERE b.name = of_budget AND base.most IS NOT NULL;
END $$;

-- As a client reads them: the team's, the caller's own, and those of the given repositories.
CREATE OR REPLACE FUNCTION mcp_cost.balances(of_budget text, repositories text[]) RETURNS jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT coalesce(jsonb_agg(jsonb_build_object(
            'scope', CASE kind WHEN 'team' THEN period ELSE kind || '_' || period END,
            'repository', CASE kind WHEN 'repository' THEN name ELSE '' END,
            'limit', most, 'spent', spent, 'held', held, 'remaining', most - spent - held,
            'increase', increase, 'resets_ms', (1000 * extract(epoch FROM resets_at))::bigint
        ) ORDER BY kind <> 'team', kind, name, began DESC, period), '[]')
        FROM mcp_cost.standing(of_budget, ARRAY[session_user::text], repositories)
    );
END $$;

-- A caller gives the schema that it was written for. One that is older, or gives none, is granted
-- nothing, and shows this to its user after "the database answered".
CREATE FUNCTION mcp_cost.too_old() RETURNS jsonb
LANGUAGE sql IMMUTABLE AS $$
    SELECT '{"refused": "that this mcp-cost is too old for it. Update mcp-cost"}'::jsonb
$$;

-- A machine asks once for all its sessions, whichever repositories they are in.
CREATE FUNCTION mcp_cost.whole_balance(of_budget text, its_schema integer DEFAULT 0) RETURNS jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    terms mcp_cost.budgets;
    who jsonb;
BEGIN
    IF its_schema < 3 THEN
        RETURN mcp_cost.too_old();
    END IF;
    SELECT * INTO terms FROM mcp_cost.budgets WHERE name = of_budget;
    IF NOT FOUND THEN
        RETURN '{"refused": "NOT_FOUND"}';
    END IF;
    who := jsonb_build_object('role', session_user,
        'posts_alerts', terms.webhook IS NOT NULL AND mcp_cost.may_post(terms.alert_senders),
        'contact', coalesce(terms.contact, format('its owner (the database role %s)', current_user)));
    IF NOT mcp_cost.may_spend(terms.only_roles) THEN
        RETURN who || '{"refused": "NOT_ALLOWED"}';
    END IF;
    RETURN who || jsonb_build_object('frozen', terms.frozen,
        'balances', mcp_cost.balances(of_budget, mcp_cost.capped(of_budget, 'repository')));
END $$;
