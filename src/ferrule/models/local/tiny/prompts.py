"""The worked examples that the tiny model continues. Their tools are made up, and it can never call them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ferrule.models.local.grammar import encode
from ferrule.tools import Tool

_CHOICES = [
    ("Play some jazz", "play_music"),
    ("Is LH441 on time?", "flight_status"),
]
_CALLS = [
    ("find_hotel(town, nights)", "Find a hotel in Cape Town for 2 nights", 'find_hotel(town="Cape Town", nights=2)'),
    ("spell_check(text)", "Check the spelling in we went too the park", 'spell_check(text="we went too the park")'),
    (
        "get_sheet(file, sheet)",
        "What is in the costs sheet of q3/plan.xls?",
        'get_sheet(file="q3/plan.xls", sheet="costs")',
    ),
    ("mute(device, muted)", "Unmute the garage speaker", 'mute(device="garage", muted=false)'),
    ("find_songs(topic, singer)", "Look for songs about summer rain", 'find_songs(topic="summer rain", singer=null)'),
    ("pour(size, old, new)", "Change 6 cups to litres", 'pour(size=6, old="cups", new="litres")'),
    ("flight_status(code)", "Is flight LH441 on time?", 'flight_status(code="LH441")'),
]
_ANSWERS = [
    ("How many seats are free?", "58", "There are 58 free seats."),
    ("Is flight LH441 on time?", "delayed, 20 min", "Flight LH441 is: delayed, 20 min."),
    ("What is 61 - 7?", "54", "The answer is 54."),
    ("Translate cat to German", "Katze", "The answer is Katze."),
]
_VALUES = [
    ("Mia Holm is 29 and lives in Turku.", "", '{"name": "Mia Holm", "age": 29, "town": "Turku"}'),
    ("How many seats are free?", "58", '{"seats": 58}'),
    ("Name two metals.", "", '["iron", "copper"]'),
    ("Is flight LH441 on time?", "delayed, 20 min", '{"flight": "LH441", "status": "delayed", "minutes": 20}'),
    ("When does the Leeds shop open?", "09:15", '{"shop": "Leeds", "time": "09:15"}'),
]


def choice(tools: Sequence[Tool], request: str) -> str:
    lines = ["play_music: Play a song", "flight_status: Look up a flight"]
    lines += [f"{tool.name}: {summary(tool)}" for tool in tools]
    # A tool's own description stands in for a request, so that every candidate has been an answer once.
    examples = _CHOICES + [(summary(tool), tool.name) for tool in tools]
    return _chatml("Name the function for the request.\n" + "\n".join(lines), examples, request)


def call(tool: Tool, request: str, earlier: Iterable[tuple[str, Mapping[str, Any]]]) -> str:
    """The made-up examples come first and never change, so the engine reads them only once."""
    signature = f"{tool.name}({', '.join(tool.parameters.get('properties', ()))})"
    own = [*((example.request, example.arguments) for example in tool.examples), *earlier]
    rows = _CALLS + [(signature, asked, f"{tool.name}({write_arguments(values)})") for asked, values in own]
    examples = [(f"{function}\n{asked}", written) for function, asked, written in rows]
    return _chatml("Call the function with values from the request.", examples, f"{signature}\n{request}")


def answer(request: str, result: str) -> str:
    examples = [(f"{asked}\nResult: {found}", said) for asked, found, said in _ANSWERS]
    return _chatml("State the result in one sentence.", examples, f"{request}\nResult: {result}")


def value(request: str, result: str) -> str:
    def question(asked: str, found: str) -> str:
        return f"{asked}\nResult: {found}" if found else asked

    examples = [(question(asked, found), written) for asked, found, written in _VALUES]
    return _chatml("Answer in JSON.", examples, question(request, result))


def write_arguments(arguments: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={encode(value)}" for name, value in arguments.items())


def summary(tool: Tool) -> str:
    return tool.description.partition("\n")[0][:160]


def _chatml(system: str, examples: Iterable[tuple[str, str]], question: str) -> str:
    turns = [("system", system)]
    for asked, said in examples:
        turns += [("user", asked), ("assistant", said)]
    turns.append(("user", question))
    return "".join(f"<|im_start|>{role}\n{text}<|im_end|>\n" for role, text in turns) + "<|im_start|>assistant\n"
