"""Each account's readings and calibrations, and the use that falls inside a window."""

from __future__ import annotations

from collections.abc import Iterable

from mcp_cost.clock import DAY_MS, FOREVER_MS, HOUR_MS
from mcp_cost.core.payers import API, CREDITS
from mcp_cost.features.pace.allowance import CLAUDE, Calibration, Promotion, Reading, Rise
from mcp_cost.ledger.db import Db, Transaction, get_meta, set_meta
from mcp_cost.ledger.sums import SLOT_MS, between

API_KEY = -1  # In place of an account, for a session that no subscription pays for.
_PROMOTIONS = "pace_promotions"
_KEPT_MS = 60 * DAY_MS
# What is billed takes nothing of an allowance. Claude Code's use of a key is told apart below.
_ON_PLAN = f"(payer != '{CREDITS}' AND (payer != '{API}' OR app = '{CLAUDE}'))"
# The weights are input 1, cache write 1.25, cache read 0.1 and output 5.
_WEIGHTED = f"total((input + 1.25 * ({{}}) + 0.1 * cache_read + 5 * output) * {_ON_PLAN})"
_COST = f"total(cost * {_ON_PLAN})"
_OF_SLOTS = _WEIGHTED.format("cache_write")
_OF_CHARGES = _WEIGHTED.format("cache_write_5m + cache_write_1h")
_APP = "(SELECT app FROM accounts WHERE id = ?1)"
# The charges in an account's app, between two times, that are known not to be its own. Behind a
# proxy that drops the figures, a subscription looks like an API key; so that counts only where
# figures do come.
_OF_OTHERS = f"""FROM payers CROSS JOIN charges USING (session) WHERE app = {_APP}
    AND account != ?1 AND at_ms >= max(since_ms, ?2) AND at_ms < min(until_ms, ?3)
    AND (account != {API_KEY} OR EXISTS (SELECT 1 FROM account_readings r WHERE r.account = ?1))"""


def accounts(db: Db, app: str) -> list[tuple[int, str]]:
    """Each with its login, the last one read first."""
    return db.execute(
        """SELECT id, login FROM accounts WHERE app = ?
        ORDER BY (SELECT max(at_ms) FROM account_readings WHERE account = id) DESC, id""",
        (app,),
    ).fetchall()


def put_account(db: Db, account: int | None, login: str, app: str) -> int:
    """With no account, a new one."""
    with Transaction(db):
        row = db.execute("INSERT OR REPLACE INTO accounts VALUES (?, ?, ?)", (account, login, app))
    return row.lastrowid or 0


def _app(db: Db, account: int) -> str:
    return str(db.execute(f"SELECT ifnull({_APP}, '')", (account,)).fetchone()[0])


def payer(db: Db, session: str) -> int | None:
    row = db.execute(
        "SELECT account FROM payers WHERE session = ? AND until_ms = ?", (session, FOREVER_MS)
    ).fetchone()
    return int(row[0]) if row else None


def note_payer(db: Db, session: str, account: int, since_ms: int) -> None:
    """A session's first payer is taken to have paid from its start."""
    before = payer(db, session)
    if before == account:
        return
    with Transaction(db):
        db.execute("DELETE FROM payers WHERE noted_ms < ?", (since_ms - _KEPT_MS,))
        db.execute(
            "UPDATE payers SET until_ms = min(until_ms, ?) WHERE session = ?", (since_ms, session)
        )
        row = (session, 0 if before is None else since_ms, FOREVER_MS, account, since_ms)
        db.execute("INSERT OR REPLACE INTO payers VALUES (?, ?, ?, ?, ?)", row)


def readings(db: Db, account: int) -> dict[str, Reading]:
    rows = db.execute("SELECT * FROM account_readings WHERE account = ?", (account,))
    return {row[1]: Reading(*row[1:]) for row in rows}


def put_reading(db: Db, account: int, reading: Reading) -> None:
    db.execute(
        "INSERT OR REPLACE INTO account_readings VALUES (?, ?, ?, ?, ?, ?, ?)", (account, *reading)
    )


def calibrations(db: Db, account: int) -> dict[str, Calibration]:
    rows = db.execute("SELECT * FROM account_calibrations WHERE account = ?", (account,))
    return {row[1]: Calibration(Reading(*row[1:7]), *row[7:]) for row in rows}


def put_calibration(db: Db, account: int, calibration: Calibration) -> None:
    db.execute(
        "INSERT OR REPLACE INTO account_calibrations VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (account, *calibration.anchor, *calibration[1:]),
    )


def rises(db: Db, account: int, since_ms: int) -> list[Rise]:
    rows = db.execute("SELECT * FROM rises WHERE account = ? AND until_ms > ?", (account, since_ms))
    return [Rise(*row[1:]) for row in rows]


def put_rise(db: Db, account: int, rise: Rise) -> None:
    db.execute("DELETE FROM rises WHERE until_ms < ?", (rise.until_ms - _KEPT_MS,))
    db.execute("INSERT OR REPLACE INTO rises VALUES (?, ?, ?, ?)", (account, *rise))


def promotions(db: Db) -> dict[str, Promotion]:
    """They are remembered, as the notice goes when the boost does."""
    return {window: Promotion(*saved) for window, saved in get_meta(db, _PROMOTIONS, {}).items()}


def put_promotion(db: Db, windows: Iterable[str], promotion: Promotion) -> None:
    before = promotions(db)
    if changed := {w: promotion for w in windows if before.get(w, ())[:2] != promotion[:2]}:
        with Transaction(db):
            set_meta(db, _PROMOTIONS, {**promotions(db), **changed})


def least_sizes(db: Db, account: int) -> dict[str, list[int]]:
    """For a window whose assumed size was passed: the tokens that it allowed, and when."""
    found: dict[str, list[int]] = get_meta(db, _least_sizes_name(account), {})
    return found


def put_least_sizes(db: Db, account: int, sizes: dict[str, list[int]]) -> None:
    set_meta(db, _least_sizes_name(account), sizes)


def _least_sizes_name(account: int) -> str:
    return f"pace_floors:{account}" if account else "pace_floors"


def weighted_tokens(db: Db, account: int, start_ms: int, end_ms: int, model: str = "") -> int:
    """The account's use, on this machine, of the models whose name holds `model`."""
    others = db.execute(
        f"SELECT {_OF_CHARGES} {_OF_OTHERS} AND instr(lower(model), ?4)",
        (account, start_ms, end_ms, model),
    ).fetchone()[0]
    every = between(db, _OF_SLOTS, _OF_CHARGES, start_ms, end_ms, model, _app(db, account))
    return max(0, every - round(float(others)))


def cost(db: Db, account: int, start_ms: int, end_ms: int) -> int:
    others = db.execute(f"SELECT {_COST} {_OF_OTHERS}", (account, start_ms, end_ms)).fetchone()
    return max(
        0, between(db, _COST, _COST, start_ms, end_ms, "", _app(db, account)) - int(others[0])
    )


def hourly_tokens(db: Db, account: int, start_ms: int, end_ms: int) -> dict[int, float]:
    """By hours since the epoch. Both times fall on quarter hours."""
    every = db.execute(
        f"""SELECT slot / {HOUR_MS // SLOT_MS}, {_OF_SLOTS} FROM slot_sums
        WHERE slot >= ?2 AND slot < ?3 AND app = {_APP} GROUP BY 1""",
        (account, start_ms // SLOT_MS, end_ms // SLOT_MS),
    ).fetchall()
    query = f"SELECT at_ms / {HOUR_MS}, {_OF_CHARGES} {_OF_OTHERS} GROUP BY 1"
    others = dict(db.execute(query, (account, start_ms, end_ms)))
    return {hour: own for hour, tokens in every if (own := tokens - others.get(hour, 0)) >= 1}


def first_slot(db: Db) -> int | None:
    """It changes when older history is read."""
    slot: int | None = db.execute("SELECT min(slot) FROM slot_sums").fetchone()[0]
    return slot


def busy_slots(db: Db, account: int, start_ms: int, end_ms: int) -> list[int]:
    """The start of each quarter hour in which a model was used."""
    rows = db.execute(
        f"""SELECT DISTINCT slot FROM slot_sums WHERE slot >= ?2 AND slot <= ?3 AND app = {_APP}
        AND input + output + cache_read + cache_write > 0 ORDER BY 1""",
        (account, start_ms // SLOT_MS, end_ms // SLOT_MS),
    )
    return [slot * SLOT_MS for (slot,) in rows]


def is_scanned(db: Db) -> bool:
    """Whether the history has been read to its end."""
    return bool(get_meta(db, "scanned_ms", -1) >= get_meta(db, "scan_started_ms", 0))
