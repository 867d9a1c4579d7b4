"""Jarvis's `jarvis_utils.config`, as far as plugins use it."""

from ferrule.compat.jarvis.settings import data_dir


def get_data_dir() -> str:
    return str(data_dir())
