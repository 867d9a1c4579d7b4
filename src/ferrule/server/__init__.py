"""`ferrule serve`: the host's agents, models and tools over HTTP."""
