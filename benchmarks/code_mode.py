"""The requests and tokens that one task of 30 calls takes, with and without a script.

The model's replies are scripted and make no mistake, so this shows what a script can save, and not how often a real
model writes one that works. Needs the extras `code-mode` and `embeddings`, and downloads SmolLM3's tokenizer.
"""

import json
import sys

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from ferrule import Agent
from ferrule.messages import Message
from ferrule.testing import ScriptedModel, call

NUMBERS = range(1001, 1030)
SCRIPT = """orders = await asyncio.gather(*[get_order(number=number) for number in await list_orders()])
sum(order["total"] for order in orders if order["status"] == "unpaid")"""


def list_orders() -> list[int]:
    """List the numbers of the customer's orders."""
    return list(NUMBERS)


def get_order(number: int) -> dict[str, object]:
    """Get an order, with its items, its total and its status, which is paid or unpaid."""
    items = [{"sku": f"A-{number + row}", "name": "Wool socks", "count": row + 1, "price": 12} for row in range(3)]
    return {"number": number, "status": "paid" if number % 4 else "unpaid", "total": number % 90, "items": items}


def text_of(message: Message) -> str:
    return message.text + "".join(json.dumps([one.name, one.arguments]) for one in getattr(message, "calls", ()))


def main() -> None:
    tokenizer = Tokenizer.from_file(hf_hub_download("HuggingFaceTB/SmolLM3-3B", "tokenizer.json")).compile()
    owed = sum(number % 90 for number in NUMBERS if not number % 4)
    each = [call("get_order", number=number) for number in NUMBERS]
    ways = {
        "one call in each reply": ([], [call("list_orders"), *each]),
        "29 calls in one reply": ([], [call("list_orders"), each]),
        "a script": (["code_mode"], [call("run_script", code=SCRIPT)]),
    }
    print("| The model makes | Requests | Tokens read | Tokens written |\n|---|--:|--:|--:|")
    for name, (more, replies) in ways.items():
        model = ScriptedModel([*replies, f"You owe {owed}."])
        result = Agent(model, tools=[list_orders, get_order, *more]).run_sync("How much do I owe for unpaid orders?")
        if not all(one.ok for one in result.tool_results) or (more and result.tool_results[0].text != str(owed)):
            sys.exit(f"The run with {name} went wrong: {result.tool_results}")
        read = [
            text
            for one in model.requests
            for text in (
                one.instructions,
                *(json.dumps(tool.spec()) for tool in one.tools),
                *map(text_of, one.messages),
            )
        ]
        written = [text_of(one) for one in result.session.messages if one.role == "assistant"]
        counts = (sum(len(tokenizer.encode(text).ids) for text in texts) for texts in (read, written))
        print(f"| {name} | {len(model.requests)} | {' | '.join(f'{count:,}' for count in counts)} |")


if __name__ == "__main__":
    main()
