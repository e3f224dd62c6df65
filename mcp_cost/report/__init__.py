"""Look back over the ledger: where the money went, and what limits would have done."""
