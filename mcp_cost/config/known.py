"""Every config key, by name: the guard's own, and each feature's."""

from __future__ import annotations

from mcp_cost import manifest
from mcp_cost.config import budgets, own_keys
from mcp_cost.config.keys import Key

_OF_FEATURES = [key for feature in manifest.features().values() for key in feature.keys]
KEYS: dict[str, Key] = {key.name: key for key in (*own_keys.KEYS, budgets.KEY, *_OF_FEATURES)}
