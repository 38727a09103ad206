"""The runner, its loops and its hooks."""
