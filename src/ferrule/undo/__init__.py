"""Keep what the shipped tools change, so that the user can take it back. docs/running/undo.md has the limits."""
