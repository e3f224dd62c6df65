"""Readings and calibrations of the subscription windows, and the use that falls inside one."""

from __future__ import annotations

from mcp_cost.features.pace.allowance import Calibration, Reading
from mcp_cost.store.db import Db, get_meta
from mcp_cost.store.sums import SLOT_MS, between

# The weights are input 1, cache write 1.25, cache read 0.1 and output 5.
_WEIGHTED = "total(input + 1.25 * ({}) + 0.1 * cache_read + 5 * output)"


def readings(db: Db) -> dict[str, Reading]:
    return {row[0]: Reading(*row) for row in db.execute("SELECT * FROM readings")}


def put_reading(db: Db, reading: Reading) -> None:
    db.execute("INSERT OR REPLACE INTO readings VALUES (?, ?, ?, ?, ?, ?)", reading)


def calibrations(db: Db) -> dict[str, Calibration]:
    rows = db.execute("SELECT * FROM calibrations")
    return {row[0]: Calibration(Reading(*row[:6]), *row[6:]) for row in rows}


def put_calibration(db: Db, calibration: Calibration) -> None:
    db.execute(
        "INSERT OR REPLACE INTO calibrations VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (*calibration.anchor, *calibration[1:]),
    )


def weighted_tokens(db: Db, start_ms: int, end_ms: int, model: str = "") -> int:
    """Every session's use of the models whose name holds `model`."""
    of_slots = _WEIGHTED.format("cache_write")
    of_charges = _WEIGHTED.format("cache_write_5m + cache_write_1h")
    return between(db, of_slots, of_charges, start_ms, end_ms, model)


def busy_slots(db: Db, start_ms: int, end_ms: int) -> list[int]:
    """The start of each quarter hour in which a model was used."""
    rows = db.execute(
        """SELECT DISTINCT slot FROM slot_sums
        WHERE slot >= ? AND slot <= ? AND input + output + cache_read + cache_write > 0
        ORDER BY 1""",
        (start_ms // SLOT_MS, end_ms // SLOT_MS),
    )
    return [slot * SLOT_MS for (slot,) in rows]


def is_scanned(db: Db) -> bool:
    """Whether the history has been read to its end."""
    return bool(get_meta(db, "scanned_ms", -1) >= get_meta(db, "scan_started_ms", 0))
