"""The config files: their keys, their layers, and who may change what."""
