CREATE FUNCTION mcp_cost.note_seen(
    of_budget text, its_app text, its_release text, how_guarded text, is_managed boolean
) RETURNS jsonb
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    DELETE FROM mcp_cost.sightings
        WHERE budget = of_budget AND member = session_user AND app = '' AND its_app <> '';
    INSERT INTO mcp_cost.sightings
        SELECT name, session_user, its_app, its_release, how_guarded, is_managed, mcp_cost.clock()
        FROM mcp_cost.budgets WHERE name = of_budget
        ON CONFLICT (budget, member, app) DO UPDATE SET (release, guarded, managed, seen_at) =
            (excluded.release, excluded.guarded, excluded.managed, excluded.seen_at);
    SELECT '{}'::jsonb
$$;

CREATE FUNCTION mcp_cost.reserve(
    of_budget text, its_key text, wanted bigint, ttl_ms bigint, its_repository text DEFAULT '',
    its_schema integer DEFAULT 0
) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    terms mcp_cost.budgets;
    hold mcp_cost.holds;
BEGIN
    IF its_schema < 3 THEN
        PERFORM mcp_cost.note_seen(of_budget, '', 'too old', 'blocked', false);
        RETURN mcp_cost.too_old();
    ELSIF (wanted >= 0 AND ttl_ms BETWEEN 1 AND 86400000) IS NOT TRUE THEN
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
        ELSIF EXISTS (
            SELECT FROM mcp_cost.standing(of_budget, ARRAY[session_user::text], ARRAY[its_repository])
            WHERE most - spent - held < wanted
        ) THEN
            RETURN '{"refused": "BUDGET_EXCEEDED"}';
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

-- Money that was spent is never turned away: not by a limit, a freeze, an expired hold or the
-- caller's schema. But a role that may not use the budget can only settle the holds that it has.
-- A hold that the charge does not end shrinks by as much. Plan use is kept, and spends nothing.
CREATE FUNCTION mcp_cost.charge(
    of_budget text, its_key text, its_hold text, its_project text, its_lines jsonb,
    its_repository text, its_branch text, ends_hold boolean, its_schema integer DEFAULT 0
) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    terms mcp_cost.budgets;
    today date;
    total bigint;
    earlier bigint;
    valid boolean;
BEGIN
    SELECT coalesce(sum(cost) FILTER (WHERE payer <> 'plan'), 0),
        bool_and(i IS NOT NULL AND cost <= 1e15 AND 0 <= least(
            cost, list_cost, requests, input, output, cache_read, cache_write_5m, cache_write_1h))
        INTO total, valid FROM mcp_cost.itemised(its_lines) i;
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
        of_budget, session_user, its_key, today, its_project, its_lines, total,
        its_repository, its_branch);
    INSERT INTO mcp_cost.days AS d VALUES (of_budget, today, session_user, total)
        ON CONFLICT (budget, day, member) DO UPDATE SET amount = d.amount + total;
    INSERT INTO mcp_cost.repository_days AS d VALUES (of_budget, its_repository, today, total)
        ON CONFLICT (budget, repository, day) DO UPDATE SET amount = d.amount + total;
    PERFORM mcp_cost.note_shares(terms, its_repository);
    RETURN jsonb_build_object('amount', total);
END $$;

-- Its parameter's name differs from schema 1's on purpose. That release's `team init` then fails
-- and changes nothing, where it would have put back functions that heed no cap.
CREATE FUNCTION mcp_cost.release(of_budget text, its_key text) RETURNS jsonb
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    UPDATE mcp_cost.holds SET ended = true
        WHERE budget = of_budget AND member = session_user AND key = its_key AND NOT ended;
    SELECT '{"amount": 0}'::jsonb
$$;
