"""Print the config file's JSON Schema; `config.schema.json` is this script's output."""

import json

from mcp_cost.config.known import KEYS


def group(**properties):
    return {"type": "object", "properties": properties, "additionalProperties": False}


root = group(**{"$schema": {"type": "string"}})
for key in KEYS.values():
    section, _, leaf = key.name.rpartition(".")
    holder = root["properties"].setdefault(section, group()) if section else root
    default = {} if key.default is None else {"default": key.default}
    holder["properties"][leaf] = {"description": key.about, **key.schema, **default}
header = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "mcp-cost config"}
print(json.dumps({**header, **root}, indent=2))
