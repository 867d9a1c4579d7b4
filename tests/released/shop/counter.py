"""The tools of the stored runs. Each effect is a line in the file `effects`."""

import os
from pathlib import Path

from ferrule import Context, tool


def _note(effect):
    with Path("effects").open("a") as file:
        file.write(f"{effect}\n")
    return effect


@tool(read_only=True)
def price(item: str) -> str:
    """Look up a price."""
    return _note(f"priced {item}")


@tool(read_only=True)
def catalogue(lines: int) -> str:
    """Read the catalogue."""
    return "tea\n" * lines


@tool
def pick(context: Context, item: str) -> str:
    """Put an item in the basket."""
    context.state.setdefault("basket", []).append(item)
    return ", ".join(context.state["basket"])


@tool
def pay(amount: int) -> str:
    """Pay a bill."""
    return _note(f"paid {amount}")


@tool
def refund(amount: int) -> str:
    """Give money back."""
    return _note(f"refunded {amount}")


@tool(needs_approval=True)
def wrap(item: str) -> str:
    """Wrap a present."""
    return _note(f"wrapped {item}")


@tool
def ship(item: str) -> str:
    """Send a parcel."""
    _note(f"shipped {item}")
    os._exit(9)
