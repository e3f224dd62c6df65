"""`why`: what put the tokens in the context. All but `commands` is standard library only."""
