"""History run again through the gate: `replay` and `suggest`."""
