"""The process that `refresh` leaves behind to do the daily sync."""

import sys

from ferrule.sources.git.syncing import work

work(sys.stdin.buffer.read())
