"""Sessions in PostgreSQL, for many machines at once."""

from ferrule.sessions.postgres.store import PostgresStore as PostgresStore
