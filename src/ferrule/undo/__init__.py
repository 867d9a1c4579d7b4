"""Keep what the shipped tools change in a workspace, so that the user can take it back. docs/undo.md has the limits."""
