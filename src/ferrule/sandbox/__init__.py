"""Run a model's commands and code under bubblewrap. docs/reference/sandbox.md says what that protects."""

__all__ = ["problem"]


def problem() -> str | None:
    """Why no sandbox works on this machine and how to get one, or None if one does. It is tried once."""
    from ferrule.sandbox.bubblewrap import probe

    return probe().problem
