-- Running this again changes no data. Money is microcents (10^-8 USD).
--
-- Members get USAGE on the schema and no right on any table, so all they can do is call the
-- SECURITY DEFINER functions. A member is the role that logged in.

CREATE SCHEMA IF NOT EXISTS mcp_cost;

CREATE TABLE IF NOT EXISTS mcp_cost.budgets (
    name text PRIMARY KEY,
    day_limit bigint CHECK (day_limit >= 0),
    week_limit bigint CHECK (week_limit >= 0),
    month_limit bigint CHECK (month_limit >= 0),
    member_percent numeric CHECK (member_percent BETWEEN 0 AND 100),
    timezone text NOT NULL DEFAULT 'UTC',
    frozen boolean NOT NULL DEFAULT false
);

CREATE TABLE IF NOT EXISTS mcp_cost.holds (
    budget text REFERENCES mcp_cost.budgets,
    member text,
    key text CHECK (length(key) BETWEEN 1 AND 256),
    amount bigint NOT NULL CHECK (amount >= 0),
    expires_at timestamptz NOT NULL,
    ended boolean NOT NULL DEFAULT false,
    PRIMARY KEY (budget, member, key)
);
CREATE INDEX IF NOT EXISTS open_holds ON mcp_cost.holds (budget, expires_at) WHERE NOT ended;

CREATE TABLE IF NOT EXISTS mcp_cost.charges (
    budget text REFERENCES mcp_cost.budgets,
    member text,
    key text CHECK (length(key) BETWEEN 1 AND 256),
    day date NOT NULL,
    project text NOT NULL CHECK (length(project) <= 256),
    models jsonb NOT NULL CHECK (length(models::text) <= 65536),  -- Each model's part.
    amount bigint NOT NULL CHECK (amount >= 0),
    PRIMARY KEY (budget, member, key)
);
CREATE INDEX IF NOT EXISTS charges_by_day ON mcp_cost.charges (budget, day);

-- A period is a range of these, so it rolls over with nothing to reset.
CREATE TABLE IF NOT EXISTS mcp_cost.days (
    budget text REFERENCES mcp_cost.budgets,
    day date,
    member text,
    amount bigint NOT NULL,
    PRIMARY KEY (budget, day, member)
);

REVOKE ALL ON ALL TABLES IN SCHEMA mcp_cost FROM PUBLIC;

CREATE OR REPLACE FUNCTION mcp_cost.clock() RETURNS timestamptz
LANGUAGE sql STABLE AS 'SELECT pg_catalog.statement_timestamp()';

-- The team's limits, and the caller's share of them. One statement, so that a charge is seen
-- either as held or as spent.
CREATE OR REPLACE FUNCTION mcp_cost.balances(of_budget text) RETURNS jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT coalesce(jsonb_agg(jsonb_build_object(
            'scope', s.prefix || p.period, 'limit', s.most, 'spent', s.spent, 'held', s.held,
            'remaining', s.most - s.spent - s.held,
            'resets_ms', (1000 * extract(epoch FROM
                (t.began + ('1 ' || p.period)::interval) AT TIME ZONE b.timezone))::bigint
        ) ORDER BY s.prefix, t.began DESC, p.period), '[]')
        FROM mcp_cost.budgets b,
        LATERAL (
            SELECT coalesce(sum(amount), 0) AS team,
                coalesce(sum(amount) FILTER (WHERE member = session_user), 0) AS own
            FROM mcp_cost.holds WHERE budget = b.name AND NOT ended AND expires_at > mcp_cost.clock()
        ) h,
        LATERAL (
            VALUES ('day', b.day_limit), ('week', b.week_limit), ('month', b.month_limit)
        ) p (period, most),
        LATERAL (SELECT date_trunc(p.period, mcp_cost.clock() AT TIME ZONE b.timezone) AS began) t,
        LATERAL (
            SELECT coalesce(sum(amount), 0) AS team,
                coalesce(sum(amount) FILTER (WHERE member = session_user), 0) AS own
            FROM mcp_cost.days WHERE budget = b.name AND day >= t.began::date AND p.most IS NOT NULL
        ) d,
        LATERAL (
            VALUES ('', p.most, d.team, h.team),
                ('member_', floor(p.most * b.member_percent / 100)::bigint, d.own, h.own)
        ) s (prefix, most, spent, held)
        WHERE b.name = of_budget AND s.most IS NOT NULL
    );
END $$;

CREATE OR REPLACE FUNCTION mcp_cost.balance(of_budget text) RETURNS jsonb
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(
        (SELECT jsonb_build_object('balances', mcp_cost.balances(name), 'frozen', frozen)
            FROM mcp_cost.budgets WHERE name = of_budget),
        '{"refused": "NOT_FOUND"}')
$$;

CREATE OR REPLACE FUNCTION mcp_cost.reserve(
    of_budget text, its_key text, wanted bigint, ttl_ms bigint
) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    is_frozen boolean;
    hold mcp_cost.holds;
    standing jsonb;
BEGIN
    IF (wanted >= 0 AND ttl_ms BETWEEN 1 AND 86400000) IS NOT TRUE THEN
        RETURN '{"refused": "INVALID_REQUEST"}';
    END IF;
    -- Reservations take turns, or two could both see room for the same dollar.
    SELECT frozen INTO is_frozen FROM mcp_cost.budgets WHERE name = of_budget FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RETURN '{"refused": "NOT_FOUND"}';
    END IF;
    SELECT * INTO hold FROM mcp_cost.holds
        WHERE budget = of_budget AND member = session_user AND key = its_key;
    IF NOT FOUND THEN
        IF is_frozen THEN
            RETURN '{"refused": "BUDGET_FROZEN"}';
        END IF;
        standing := mcp_cost.balances(of_budget);
        IF EXISTS (
            SELECT FROM jsonb_array_elements(standing) s WHERE (s->>'remaining')::numeric < wanted
        ) THEN
            RETURN jsonb_build_object('refused', 'BUDGET_EXCEEDED', 'balances', standing);
        END IF;
        INSERT INTO mcp_cost.holds
            VALUES (of_budget, session_user, its_key, wanted,
                mcp_cost.clock() + ttl_ms * interval '1 millisecond')
            RETURNING * INTO hold;
    ELSIF hold.amount <> wanted THEN
        RETURN '{"refused": "IDEMPOTENCY_MISMATCH"}';
    END IF;
    RETURN jsonb_build_object('hold', hold.key, 'amount', hold.amount, 'ttl_ms',
        CASE WHEN hold.ended THEN 0
        ELSE greatest(0, 1000 * extract(epoch FROM hold.expires_at - mcp_cost.clock()))::bigint END);
END $$;

-- Money that was spent is never turned away: not by a limit, a freeze or an expired hold.
CREATE OR REPLACE FUNCTION mcp_cost.charge(
    of_budget text, its_key text, its_hold text, its_project text, its_models jsonb
) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    today date;
    total bigint;
    earlier bigint;
    valid boolean;
BEGIN
    SELECT sum(value::bigint), bool_and(coalesce(value::bigint, -1) BETWEEN 0 AND 1e15)
        INTO total, valid FROM jsonb_each_text(its_models);
    IF valid IS NOT TRUE THEN
        RETURN '{"refused": "INVALID_REQUEST"}';
    END IF;
    -- The same lock as a reservation's: a repeat that overtakes the first try waits for it.
    SELECT (mcp_cost.clock() AT TIME ZONE timezone)::date INTO today
        FROM mcp_cost.budgets WHERE name = of_budget FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RETURN '{"refused": "NOT_FOUND"}';
    END IF;
    SELECT amount INTO earlier FROM mcp_cost.charges
        WHERE budget = of_budget AND member = session_user AND key = its_key;
    IF earlier <> total THEN
        RETURN '{"refused": "IDEMPOTENCY_MISMATCH"}';
    ELSIF earlier IS NULL THEN
        IF its_hold IS NOT NULL THEN
            UPDATE mcp_cost.holds SET ended = true
                WHERE budget = of_budget AND member = session_user AND key = its_hold AND NOT ended;
            IF NOT FOUND THEN
                RETURN '{"refused": "HOLD_GONE"}';
            END IF;
        END IF;
        INSERT INTO mcp_cost.charges
            VALUES (of_budget, session_user, its_key, today, its_project, its_models, total);
        INSERT INTO mcp_cost.days AS d VALUES (of_budget, today, session_user, total)
            ON CONFLICT (budget, day, member) DO UPDATE SET amount = d.amount + total;
    END IF;
    RETURN jsonb_build_object('amount', total);
END $$;

CREATE OR REPLACE FUNCTION mcp_cost.release(of_budget text, its_hold text) RETURNS jsonb
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    UPDATE mcp_cost.holds SET ended = true
        WHERE budget = of_budget AND member = session_user AND key = its_hold AND NOT ended;
    SELECT '{"amount": 0}'::jsonb
$$;

-- NULL names every budget.
CREATE OR REPLACE FUNCTION mcp_cost.overview(of_budget text)
RETURNS TABLE (name text, frozen boolean, timezone text, member_percent numeric, balances jsonb)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT b.name, b.frozen, b.timezone, b.member_percent, mcp_cost.balances(b.name)
    FROM mcp_cost.budgets b WHERE b.name = coalesce(of_budget, b.name) ORDER BY b.name
$$;

CREATE OR REPLACE FUNCTION mcp_cost.report(of_budget text, grouped_by text, since date, until date)
RETURNS TABLE (key text, amount numeric)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE grouped_by
            WHEN 'member' THEN c.member WHEN 'project' THEN c.project WHEN 'model' THEN m.key
            ELSE to_char(c.day, 'YYYY-MM-DD') END,
        sum(m.value::bigint)
    FROM mcp_cost.charges c, jsonb_each_text(c.models) m
    WHERE c.budget = of_budget
        AND c.day BETWEEN coalesce(since, '-infinity') AND coalesce(until, 'infinity')
    GROUP BY 1 ORDER BY 2 DESC, 1
$$;

-- The schema's USAGE is the gate. This undoes a database's habit of revoking EXECUTE.
GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA mcp_cost TO PUBLIC;
