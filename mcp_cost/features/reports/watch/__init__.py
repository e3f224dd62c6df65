"""`watch`: the running sessions, live."""
