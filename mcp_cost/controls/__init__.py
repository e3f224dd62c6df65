"""What a user can ask of the limits and change in them, from a prompt, a terminal or a tool."""
