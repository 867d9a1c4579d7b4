"""Build agents, and offer them to callers."""
