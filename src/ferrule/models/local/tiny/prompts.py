"""The worked examples that the tiny model continues. Their tools are made up, and it can never call them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ferrule.models.local.grammar import encode
from ferrule.tools import Tool

NO_TOOL = "chat"
LINKING_WORDS = "the answer result is are there it of in a"
"""What a sentence may add to a result and its request."""

_CHOICES = [
    ("Play some jazz", "play_music"),
    ("Hello, who are you?", NO_TOOL),
    ("Do not play that song.", NO_TOOL),
    ("Is LH441 on time?", "flight_status"),
    ("What is the longest river in Asia?", NO_TOOL),
    ("Delete photo 12", "delete_photo"),
    ("Don't delete photo 12.", NO_TOOL),
    ("Who painted the Mona Lisa?", NO_TOOL),
    ("Write me a poem", NO_TOOL),
]
_LAST_CHOICES = [("What is the largest city of Peru?", NO_TOOL), ("Do not do that.", NO_TOOL)]
"""The model leans to the answers that it saw last."""
_CALLS = [
    ("find_hotel(town, nights)", "Find a hotel in Cape Town for 2 nights", 'find_hotel(town="Cape Town", nights=2)'),
    ("spell_check(text)", "Check the spelling in we went too the park", 'spell_check(text="we went too the park")'),
    (
        "get_sheet(file, sheet)",
        "What is in the costs sheet of q3/plan.xls?",
        'get_sheet(file="q3/plan.xls", sheet="costs")',
    ),
    ("mute(device, muted)", "Unmute the garage speaker", 'mute(device="garage", muted=false)'),
    ("find_songs(topic, singer)", "Look for songs about summer rain", 'find_songs(topic="summer rain")'),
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
    """Plain text, on which the model chooses better than in a chat. A description stands in for a missing example."""
    own = [(example.request, label(tool)) for tool in tools for example in tool.examples[:2]]
    own += [(_summary(tool), label(tool)) for tool in tools if not tool.examples]
    return f"{CHOICE_OPENING}{_choices([*own, *_LAST_CHOICES])}Request: {request}\nFunction:\n"


def label(tool: Tool) -> str:
    return f"{tool.name}_tool" if tool.name == NO_TOOL else tool.name


def call(tool: Tool, request: str) -> str:
    signature = f"{tool.name}({', '.join(tool.parameters.get('properties', ()))})"
    own = [(f"{signature}\n{one.request}", f"{tool.name}({_keywords(one.arguments)})") for one in tool.examples]
    return CALL_OPENING + _turns(own) + _question(f"{signature}\n{request}")


def answer(request: str, result: str) -> str:
    examples = [(f"{asked}\nResult: {found}", said) for asked, found, said in _ANSWERS]
    return _opening("State the result in one sentence.", examples) + _question(f"{request}\nResult: {result}")


def value(request: str, result: str) -> str:
    def question(asked: str, found: str) -> str:
        return f"{asked}\nResult: {found}" if found else asked

    examples = [(question(asked, found), written) for asked, found, written in _VALUES]
    return _opening("Answer in JSON.", examples) + _question(question(request, result))


def _keywords(arguments: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={encode(value)}" for name, value in arguments.items())


def _summary(tool: Tool) -> str:
    return tool.description.partition("\n")[0][:160]


def _choices(examples: Iterable[tuple[str, str]]) -> str:
    return "".join(f"Request: {asked}\nFunction:\n{name}\n\n" for asked, name in examples)


def _opening(system: str, examples: Iterable[tuple[str, str]]) -> str:
    return f"<|im_start|>system\n{system}<|im_end|>\n{_turns(examples)}"


def _turns(examples: Iterable[tuple[str, str]]) -> str:
    return "".join(f"{_question(asked)}{said}<|im_end|>\n" for asked, said in examples)


def _question(text: str) -> str:
    return f"<|im_start|>user\n{text}<|im_end|>\n<|im_start|>assistant\n"


# These come first and never change, so the engine reads them only once.
CHOICE_OPENING = f"Each request is followed by the function that serves it.\n\n{_choices(_CHOICES)}"
CALL_OPENING = _opening(
    "Call the function with values from the request.",
    [(f"{function}\n{asked}", written) for function, asked, written in _CALLS],
)
