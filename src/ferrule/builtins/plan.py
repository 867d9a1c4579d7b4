"""`update_plan`: a checklist that the model keeps and the user sees."""

from __future__ import annotations

from ferrule.builtins import Surroundings
from ferrule.builtins.options import refuse_settings
from ferrule.tools import Context, Tool, Toolset
from ferrule.tools.schema import object_schema

_MARKS = {"pending": "[ ]", "in_progress": "[>]", "completed": "[x]"}
_STEP = {
    "step": {"type": "string", "pattern": r"\S", "maxLength": 400, "description": "What to do, in a line."},
    "status": {"type": "string", "enum": list(_MARKS), "default": "pending"},
}
_STEPS = {"type": "array", "items": object_schema(_STEP, "step"), "maxItems": 50, "description": "All steps, in order."}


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
        refuse_settings(self.name, surroundings.settings)
        update = Tool(
            description="Show the user your checklist for a task of several steps. "
            "Send the whole list again whenever a step starts or ends.",
            parameters=object_schema({"steps": _STEPS}, "steps"),
            function=update_plan,
            read_only=True,
            parameter_aliases=dict.fromkeys(("plan", "todos", "items", "tasks"), "steps"),
        )
        super().__init__(tools=[update])
