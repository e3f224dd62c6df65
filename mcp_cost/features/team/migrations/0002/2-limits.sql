-- A listed role may be a group.
CREATE FUNCTION mcp_cost.may_spend(only_roles text[]) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT only_roles IS NULL OR EXISTS (
        SELECT FROM pg_roles
        WHERE rolname = ANY (only_roles) AND pg_has_role(session_user, oid, 'MEMBER'))
$$;

-- The team's limits, with those of the given members and repositories. One statement, so that a
-- charge is seen either as held or as spent.
CREATE FUNCTION mcp_cost.standing(of_budget text, members text[], repositories text[])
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
        VALUES ('day', b.day_limit), ('week', b.week_limit), ('month', b.month_limit)
    ) p (period, most)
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
            ELSE coalesce(cap.amount,
                floor((p.most + coalesce(teams.amount, 0)) * b.member_percent / 100)::bigint)
        END AS most
    ) base
    WHERE b.name = of_budget AND base.most IS NOT NULL;
END $$;

CREATE FUNCTION mcp_cost.capped(of_budget text, of_kind text) RETURNS text[]
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT array_agg(DISTINCT name) FROM mcp_cost.caps WHERE budget = of_budget AND kind = of_kind
$$;

-- As a client reads them: the team's, the caller's own, and those of the given repositories.
CREATE FUNCTION mcp_cost.balances(of_budget text, repositories text[]) RETURNS jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT coalesce(jsonb_agg(jsonb_build_object(
            'scope', CASE kind WHEN 'team' THEN period ELSE kind || '_' || period END,
            'repository', CASE kind WHEN 'repository' THEN name ELSE '' END,
            'limit', most, 'spent', spent, 'held', held, 'remaining', most - spent - held,
            'resets_ms', (1000 * extract(epoch FROM resets_at))::bigint
        ) ORDER BY kind <> 'team', kind, name, began DESC, period), '[]')
        FROM mcp_cost.standing(of_budget, ARRAY[session_user::text], repositories)
    );
END $$;

CREATE OR REPLACE FUNCTION mcp_cost.balances(of_budget text) RETURNS jsonb
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT mcp_cost.balances(of_budget, '{}')
$$;

-- A machine asks once for all its sessions, whichever repositories they are in.
CREATE FUNCTION mcp_cost.whole_balance(of_budget text) RETURNS jsonb
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(
        (SELECT CASE WHEN mcp_cost.may_spend(only_roles)
            THEN jsonb_build_object('frozen', frozen,
                'balances', mcp_cost.balances(name, mcp_cost.capped(name, 'repository')))
            ELSE '{"refused": "NOT_ALLOWED"}' END
        FROM mcp_cost.budgets WHERE name = of_budget),
        '{"refused": "NOT_FOUND"}')
$$;
