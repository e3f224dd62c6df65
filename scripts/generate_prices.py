"""Rewrite the shipped price table from the installed genai-prices."""

import json
from datetime import date
from importlib.metadata import version
from pathlib import Path

from genai_prices.data import providers

from mcp_cost.features.prices.table import build_table
from mcp_cost.providers.prices import SHIPPED

table = build_table(providers, f"genai-prices {version('genai-prices')}", date.today())
rows = ",\n".join(f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in table.pop("models").items())
Path(SHIPPED).write_text(
    f'{json.dumps(table)[:-1]}, "models": {{\n{rows}\n}}}}\n', encoding="utf-8"
)
