"""Put any app's request in the ledger, with no history behind it."""

from itertools import count

from mcp_cost.core.usage import Usage
from mcp_cost.ledger import charges, sessions
from mcp_cost.ledger.charges import Charge
from mcp_cost.ledger.db import Transaction
from mcp_cost.money import microcents
from tests.support.lines import NOON_MS

_NUMBERS = count()


def charge(home, usd, app, model, payer="unknown", at_ms=NOON_MS, folder="/demo"):
    key, cost = f"{app}-{next(_NUMBERS)}", microcents(usd)
    row = Charge(
        *(key, 0, "request", key, "", folder, at_ms, model, *Usage(output=1000)),
        *(0, True, cost, cost, True, None),
        app=app,
        payer=payer,
    )
    with Transaction(home.db):
        sessions.note_project(home.db, key, folder, at_ms)
        charges.add(home.db, [row])
