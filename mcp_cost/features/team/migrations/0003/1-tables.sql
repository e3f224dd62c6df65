ALTER TABLE mcp_cost.budgets
    -- The cap of each member who has none of their own.
    ADD member_day_limit bigint CHECK (member_day_limit >= 0),
    ADD member_week_limit bigint CHECK (member_week_limit >= 0),
    ADD member_month_limit bigint CHECK (member_month_limit >= 0),
    ADD contact text CHECK (length(contact) <= 256),  -- Whom a stopped member is to ask.
    ADD alert_senders text[] NOT NULL DEFAULT '{}';  -- Who, besides the owner, may read the webhook.

CREATE TABLE mcp_cost.sightings (
    budget text REFERENCES mcp_cost.budgets,
    member text,
    app text CHECK (length(app) <= 64),  -- Empty for a release that is too old to say.
    release text NOT NULL CHECK (length(release) <= 64),
    guarded text NOT NULL CHECK (length(guarded) <= 512),
    managed boolean NOT NULL,
    seen_at timestamptz NOT NULL,
    PRIMARY KEY (budget, member, app)
);

ALTER TABLE mcp_cost.charges RENAME models TO lines;

-- What a charge paid for. It is a list of these rows, or only each model's cost, as the releases
-- that guarded one app alone stored it.
CREATE FUNCTION mcp_cost.itemised(lines jsonb)
RETURNS TABLE (
    model text, app text, provider text, payer text, cost bigint, list_cost bigint, requests bigint,
    input bigint, output bigint, cache_read bigint, cache_write_5m bigint, cache_write_1h bigint
)
LANGUAGE sql IMMUTABLE ROWS 2 AS $$
    SELECT * FROM jsonb_to_recordset(CASE jsonb_typeof(lines) WHEN 'array' THEN lines END) AS (
        model text, app text, provider text, payer text, cost bigint, list_cost bigint,
        requests bigint, input bigint, output bigint, cache_read bigint, cache_write_5m bigint,
        cache_write_1h bigint)
    UNION ALL
    SELECT key, 'claude-code', 'anthropic', 'unknown', value::bigint, value::bigint, 0, 0, 0, 0, 0, 0
    FROM jsonb_each_text(CASE jsonb_typeof(lines) WHEN 'object' THEN lines END)
$$;

DROP FUNCTION
    mcp_cost.balance(text),
    mcp_cost.balances(text),
    mcp_cost.whole_balance(text),
    mcp_cost.reserve(text, text, bigint, bigint),
    mcp_cost.reserve(text, text, bigint, bigint, text),
    mcp_cost.charge(text, text, text, text, jsonb),
    mcp_cost.charge(text, text, text, text, jsonb, text, text, boolean),
    mcp_cost.release(text, text),
    mcp_cost.overview(text),
    mcp_cost.report(text, text, date, date);
