"""Files for workers: a model whose prompt is its script, so any process can go on with it, and its tools."""

MODEL = """
import asyncio, json, os
from pathlib import Path

from ferrule import Model, ModelError, Usage
from ferrule.events import TextEvent
from ferrule.models import Finish, RawCall


class Obedient(Model):
    name = "obedient"

    async def stream(self, request):
        at, prompt = [pair for pair in enumerate(request.messages) if pair[1].role == "user"][-1]
        done = sum(one.role == "assistant" for one in request.messages[at:])
        steps, _ = json.JSONDecoder().raw_decode(prompt.text)  # the paths of attachments may follow
        step = steps[done] if done < len(steps) else "All done."
        if isinstance(step, str):
            for word in step.split(" "):
                yield TextEvent(word + " ")
                if word == "hang" and not Path("hung").exists():
                    Path("hung").write_text(str(os.getpid()))
                    await asyncio.sleep(60)
        elif step[0] == "spell":
            for letter in f"It is {os.environ[step[1]]}, yes":
                yield TextEvent(letter)
        elif step[0] == "recite":
            texts, settings = [one.text for one in request.messages[:-1]], request.settings
            yield TextEvent(json.dumps([request.instructions, texts, settings.temperature, settings.stop]))
        elif step[0] == "fail":
            with open("effects", "a") as file:
                file.write(step[1] + "\\n")
            raise ModelError("Refused for " + os.environ.get("SOME_API_KEY", "nobody"), step[1], status=401)
        else:
            yield RawCall(step[0], step[1], f"call_{len(request.messages)}")
        yield Finish(usage=Usage(10, 5, requests=1))
"""

TOOLS = '''
import asyncio, os
from pathlib import Path

from ferrule import tool


def note(text):
    with open("effects", "a") as file:
        file.write(text + "\\n")


@tool
async def act(name: str, until: str = "") -> str:
    """Have an effect, and wait for a file."""
    note(name)
    Path(f"pid-{name}").write_text(str(os.getpid()))
    try:
        while until and not Path(until).exists():
            await asyncio.sleep(0.02)
    except asyncio.CancelledError:
        Path(f"cancelled-{name}").touch()
        raise
    return f"did {name}"


@tool(needs_approval=True)
def pay(amount: int) -> str:
    """Pay."""
    note(f"paid {amount}")
    return "paid"


@tool(read_only=True)
def read(variable: str) -> str:
    """Read a variable."""
    return os.environ[variable]


@tool(read_only=True)
def big(number: int) -> str:
    """Give a megabyte."""
    return os.urandom(500_000).hex()
'''
