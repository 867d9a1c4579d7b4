"""`update_plan`: a checklist that the model keeps and the user sees."""

from __future__ import annotations

from ferrule.builtins import Surroundings
from ferrule.builtins.no_settings import refuse_settings
from ferrule.tools import Context, Tool, Toolset

_MARKS = {"pending": "[ ]", "in_progress": "[>]", "completed": "[x]"}
_STEP = {
    "type": "object",
    "properties": {
        "step": {"type": "string", "pattern": r"\S", "maxLength": 400, "description": "What to do, in a line."},
        "status": {"type": "string", "enum": list(_MARKS), "default": "pending"},
    },
    "required": ["step"],
    "additionalProperties": False,
}
_PARAMETERS = {
    "type": "object",
    "properties": {"steps": {"type": "array", "items": _STEP, "maxItems": 50, "description": "All steps, in order."}},
    "required": ["steps"],
    "additionalProperties": False,
}


async def update_plan(context: Context, steps: list[dict[str, str]]) -> str:
    plan = [{"step": " ".join(one["step"].split()), "status": one.get("status", "pending")} for one in steps]
    context.state["plan"] = plan
    if not plan:
        return "The plan is empty."
    done = sum(one["status"] == "completed" for one in plan)
    return "\n".join([f"Plan: {done} of {len(plan)} done", *(f"{_MARKS[one['status']]} {one['step']}" for one in plan)])


class Plan(Toolset):
    """A checklist that the model keeps up to date."""

    name = "plan"

    def __init__(self, surroundings: Surroundings) -> None:
        refuse_settings(self.name, surroundings)
        update = Tool(
            description="Show the user your checklist for a task of several steps. "
            "Send the whole list again whenever a step starts or ends.",
            parameters=_PARAMETERS,
            function=update_plan,
            read_only=True,
            parameter_aliases=dict.fromkeys(("plan", "todos", "items", "tasks"), "steps"),
        )
        super().__init__(tools=[update])
