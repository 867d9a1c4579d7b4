"""Keep shared tool folders up to date with their git remotes."""

from ferrule.sources.git.syncing import last_result as last_result
from ferrule.sources.git.syncing import refresh as refresh
from ferrule.sources.git.syncing import sync as sync
