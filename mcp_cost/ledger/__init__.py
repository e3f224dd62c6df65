"""Keep the store true to what was spent: read, deduplicate, reconcile and measure."""
