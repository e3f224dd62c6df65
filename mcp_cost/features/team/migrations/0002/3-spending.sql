-- Lock the budget until the transaction ends, or two callers could both see room for the same
-- dollar. Nothing here relies on the session, which a connection pooler shares.
CREATE FUNCTION mcp_cost.take_turn(of_budget text) RETURNS mcp_cost.budgets
LANGUAGE plpgsql AS $$
DECLARE
    budget mcp_cost.budgets;
BEGIN
    -- No caller may wait for ever, or go quiet while it holds the lock.
    SET LOCAL lock_timeout = '3s';
    SET LOCAL idle_in_transaction_session_timeout = '2s';
    SELECT * INTO budget FROM mcp_cost.budgets WHERE name = of_budget FOR NO KEY UPDATE;
    -- A caller whose snapshot is older than the last turn fails on this write. It goes to a row of
    -- its own, because those who wait for a row that changes lose their places in the queue.
    INSERT INTO mcp_cost.turns AS t SELECT of_budget, 1 WHERE FOUND
        ON CONFLICT ON CONSTRAINT turns_pkey DO UPDATE SET taken = t.taken + 1;
    RETURN budget;
END $$;

CREATE FUNCTION mcp_cost.reserve(
    of_budget text, its_key text, wanted bigint, ttl_ms bigint, its_repository text
) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    terms mcp_cost.budgets;
    hold mcp_cost.holds;
    standing jsonb;
BEGIN
    IF (wanted >= 0 AND ttl_ms BETWEEN 1 AND 86400000) IS NOT TRUE THEN
        RETURN '{"refused": "INVALID_REQUEST"}';
    END IF;
    terms := mcp_cost.take_turn(of_budget);
    IF terms.name IS NULL THEN
        RETURN '{"refused": "NOT_FOUND"}';
    END IF;
    -- A charge that names a pruned hold is told that it is gone, and comes back without it.
    DELETE FROM mcp_cost.holds
        WHERE budget = of_budget AND expires_at < mcp_cost.clock() - interval '1 day';
    SELECT * INTO hold FROM mcp_cost.holds
        WHERE budget = of_budget AND member = session_user AND key = its_key;
    IF NOT FOUND THEN
        IF NOT mcp_cost.may_spend(terms.only_roles) THEN
            RETURN '{"refused": "NOT_ALLOWED"}';
        ELSIF terms.frozen THEN
            RETURN '{"refused": "BUDGET_FROZEN"}';
        END IF;
        standing := mcp_cost.balances(of_budget, ARRAY[its_repository]);
        IF EXISTS (
            SELECT FROM jsonb_array_elements(standing) s WHERE (s->>'remaining')::numeric < wanted
        ) THEN
            RETURN jsonb_build_object('refused', 'BUDGET_EXCEEDED', 'balances', standing);
        END IF;
        INSERT INTO mcp_cost.holds (budget, member, key, amount, expires_at, repository)
            VALUES (of_budget, session_user, its_key, wanted,
                mcp_cost.clock() + ttl_ms * interval '1 millisecond', its_repository)
            RETURNING * INTO hold;
    ELSIF hold.amount <> wanted THEN
        RETURN '{"refused": "IDEMPOTENCY_MISMATCH"}';
    END IF;
    RETURN jsonb_build_object('hold', hold.key, 'amount', hold.amount, 'ttl_ms',
        CASE WHEN hold.ended THEN 0
        ELSE greatest(0, 1000 * extract(epoch FROM hold.expires_at - mcp_cost.clock()))::bigint END);
END $$;

-- Money that was spent is never turned away: not by a limit, a freeze or an expired hold. But a
-- role that may not use the budget can only settle the holds that it has. A hold that the charge
-- does not end shrinks by as much.
CREATE FUNCTION mcp_cost.charge(
    of_budget text, its_key text, its_hold text, its_project text, its_models jsonb,
    its_repository text, its_branch text, ends_hold boolean
) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    terms mcp_cost.budgets;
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
    terms := mcp_cost.take_turn(of_budget);  -- A repeat that overtakes the first try waits for it.
    IF terms.name IS NULL THEN
        RETURN '{"refused": "NOT_FOUND"}';
    END IF;
    SELECT amount INTO earlier FROM mcp_cost.charges
        WHERE budget = of_budget AND member = session_user AND key = its_key;
    IF earlier <> total THEN
        RETURN '{"refused": "IDEMPOTENCY_MISMATCH"}';
    ELSIF earlier = total THEN
        RETURN jsonb_build_object('amount', total);
    END IF;
    UPDATE mcp_cost.holds SET ended = ends_hold, drawn = least(amount, drawn + total)
        WHERE budget = of_budget AND member = session_user AND key = its_hold AND NOT ended;
    IF NOT FOUND AND ends_hold THEN
        RETURN '{"refused": "HOLD_GONE"}';
    ELSIF NOT FOUND AND NOT mcp_cost.may_spend(terms.only_roles) THEN
        RETURN '{"refused": "NOT_ALLOWED"}';
    END IF;
    today := mcp_cost.clock() AT TIME ZONE terms.timezone;
    INSERT INTO mcp_cost.charges VALUES (
        of_budget, session_user, its_key, today, its_project, its_models, total,
        its_repository, its_branch);
    INSERT INTO mcp_cost.days AS d VALUES (of_budget, today, session_user, total)
        ON CONFLICT (budget, day, member) DO UPDATE SET amount = d.amount + total;
    INSERT INTO mcp_cost.repository_days AS d VALUES (of_budget, its_repository, today, total)
        ON CONFLICT (budget, repository, day) DO UPDATE SET amount = d.amount + total;
    PERFORM mcp_cost.note_shares(terms, its_repository);
    RETURN jsonb_build_object('amount', total);
END $$;

-- What the first version's clients call. Behind a pooler they may run at a stricter isolation
-- level than they asked for. They would take the failure for an outage and spend on, so it is
-- made a refusal.
CREATE OR REPLACE FUNCTION mcp_cost.reserve(
    of_budget text, its_key text, wanted bigint, ttl_ms bigint
) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN mcp_cost.reserve(of_budget, its_key, wanted, ttl_ms, '');
EXCEPTION WHEN serialization_failure THEN
    RETURN '{"refused": "BUSY"}';
END $$;

CREATE OR REPLACE FUNCTION mcp_cost.charge(
    of_budget text, its_key text, its_hold text, its_project text, its_models jsonb
) RETURNS jsonb
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT mcp_cost.charge(
        of_budget, its_key, its_hold, its_project, its_models, '', '', its_hold IS NOT NULL)
$$;
