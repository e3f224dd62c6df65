"""A session's standing against its limits, shared by the guard, the server and the terminal."""
