"""Keep shared tool folders up to date with their git remotes."""

from ferrule.sources.git.syncing import SyncResult, last_result, refresh, sync

__all__ = ["SyncResult", "last_result", "refresh", "sync"]
