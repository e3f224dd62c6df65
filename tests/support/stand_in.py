"""A stand-in for `claude plugin`, for output that the real one does not give on demand."""

import json

DETAILS = """big 1.0.0
  Source: big@shop

Component inventory
  Skills (2)  one, two
  Agents (1)  three
  Hooks (0)
  MCP servers (1)  db  (tool schemas resolved at runtime; not counted)

Projected token cost
  Always-on:   ~2,010 tok   added to every session

Per-component (rounded)
  component  always-on  on-invoke
  one            ~1.5k      ~7.5k
  two             < 20       < 20
  three           ~500       < 20
"""
BIG = {"id": "big@shop", "enabled": True, "scope": "user"}


def stand_in(home, listed=(BIG,), details=DETAILS):
    """A `claude` that prints what it is given, and fails for the plugin `broken`."""
    folder = home.root / "bin"
    folder.mkdir(exist_ok=True)
    (folder / "list").write_text(listed if isinstance(listed, str) else json.dumps(listed))
    (folder / "details").write_text(details)
    script = f'[ "$3" = broken@shop ] && echo "not found" >&2 && exit 1\n/bin/cat "{folder}/$2"'
    (folder / "claude").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "claude").chmod(0o700)
    return {"PATH": str(folder)}
