"""Run a model's commands and code under bubblewrap. docs/reference/sandbox.md says what that protects."""

__all__ = ["problem"]


def problem() -> str | None:
    """Return None if the sandbox works on this machine, or else the reason and the remedy. The check runs once."""
    from ferrule.sandbox.bubblewrap import probe

    return probe().problem
