"""The terminal commands. They only translate: each rule lives further in."""
