"""The hold for one tool call under Cycles, from before it runs until it is settled."""

from __future__ import annotations

import json
import mmap
import re
from collections.abc import Mapping
from typing import Any

from mcp_cost.apps.claude_code.history import transcripts
from mcp_cost.features.team import outbox
from mcp_cost.features.team import queries as rows
from mcp_cost.features.team.backend import GRANTED, Spend
from mcp_cost.features.team.queries import Job
from mcp_cost.ledger.db import Db

# A command hook sees no flag on a call that never ran, only what the model is told of it.
_NEVER_RAN = (
    r"<tool_use_error>|PreToolUse:\S+ hook |Claude requested permissions? to "
    r"|Permission to use .{0,4000} denied|Permission for this (action|command|tool use) "
    r"|The user doesn't want to "
    r"|\[Request interrupted by user"
)


def key_of(session: str, call_id: str) -> str:
    """From the ids alone, so that two identical calls are two charges and a repeat is one."""
    import hashlib

    return "mc-" + hashlib.sha256(json.dumps([session, call_id]).encode()).hexdigest()[:32]


def forbidden(tool: str, caps: Mapping[str, Any]) -> str | None:
    if allowed := caps.get("tool_allowlist"):
        return None if tool in allowed else "it is not on the budget's tool allowlist"
    return "it is on the budget's tool denylist" if tool in caps.get("tool_denylist", ()) else None


def charge(db: Db, job: Job) -> None:
    answer = outbox.answer_of(job)
    body = {"spend": Spend(job.body["cost"], job.body["tool"])._asdict()}
    if answer and answer.status == GRANTED:
        rows.update(db, Job(*job[:3], outbox.COMMIT, {**body, "hold": answer.hold}))
    else:  # It ran during an outage.
        outbox.abandon(db, job)
        rows.add(db, Job(job.route, f"{job.key}.unheld", job.session, outbox.RECORD, body))


def never_ran(response: object) -> bool:
    return isinstance(response, str) and bool(re.match(_NEVER_RAN, response[:5000], re.DOTALL))


def succeeded(transcript: str, call_id: str) -> bool | None:
    """What the transcript says of a call whose round was cut short. None if it says nothing."""
    for path in transcripts.of_session(transcript) if transcript else ():
        try:
            with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
                at = data.rfind(f'"tool_use_id":{json.dumps(call_id)}'.encode())
                if at < 0:
                    continue
                line = json.loads(data[data.rfind(b"\n", 0, at) + 1 : data.find(b"\n", at)])
            for block in line["message"]["content"]:
                if block.get("tool_use_id") == call_id:
                    return not block.get("is_error")
        except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
            continue
    return None
