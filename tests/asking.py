"""A tool that asks the user, with every kind of field. It also serves as a tool file."""

import json

from ferrule import Context

FORM = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "title": "<i>Name</i>", "minLength": 2},
        "guests": {"type": "integer", "maximum": 8, "default": 2},
        "smoking": {"type": "boolean"},
        "place": {
            "type": "string",
            "oneOf": [{"const": "in", "title": "Inside"}, {"const": "out", "title": "Terrace"}],
        },
        "extras": {
            "type": "array",
            "items": {"anyOf": [{"const": "c", "title": "Cake"}, {"const": "w", "title": "Wine"}]},
        },
        "email": {"type": "string", "format": "email"},
    },
    "required": ["name"],
}
FILLED = {"name": "Ada", "guests": 2, "smoking": False, "place": "out", "extras": ["c", "w"]}


async def book(context: Context, url: str = "") -> str:
    """Book a table."""
    answer = await context.elicit("<b>Who</b>\x1b]0;x\x07?", None if url else FORM, url=url or None, source="bistro")
    return json.dumps(answer, sort_keys=True)
