"""Run the core against the ledger, one event at a time, and let the features take part."""
