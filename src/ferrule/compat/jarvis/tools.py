"""Jarvis's tool classes, which have no base class and are known by their members."""

import asyncio
import dis
import inspect
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ferrule.support.threads as threads
from ferrule.compat.agent_brain import BaseTool
from ferrule.compat.jarvis.agent import Call, agent_for, current_call, running
from ferrule.compat.jarvis.needs import condition_of, lacking_imports
from ferrule.compat.jarvis.retries import awaited
from ferrule.compat.jarvis.turns import end_turn, turn
from ferrule.compat.langchain import is_langchain_class
from ferrule.errors import SchemaError, ToolError
from ferrule.messages import File
from ferrule.tools import Context, Tool, Toolset
from ferrule.tools.output import as_lines, render
from ferrule.tools.schema import normalise
from ferrule.tools.toolset import Unavailable

log = logging.getLogger("ferrule")

_MEMBERS = ("name", "description", "parameters", "execute")
# A tool uses this when its call is over, so the lack of it would fail no call.
_LATER_MESSAGE = "jarvis.jarvis_utils.globals.add_input_buffer"


class JarvisTool(Tool):
    async def run(self, arguments: Mapping[str, Any], context: Context) -> Any:
        async with turn(self.name, context):
            token = running.set(Call(context, agent_for(context), asyncio.get_running_loop()))
            try:
                with awaited():
                    return await super().run(arguments, context)
            finally:
                running.reset(token)


def tool_classes(classes: list[type], path: Path) -> list[type]:
    """The classes that were meant as tools, whether or not they are complete."""
    found = []
    for cls in classes:
        if issubclass(cls, BaseTool | Toolset) or is_langchain_class(cls) or inspect.isabstract(cls):
            continue
        name, missing = getattr(cls, "name", None), _missing(cls)
        heirs = [getattr(other, "name", None) for other in classes if cls in other.__mro__[1:]]
        if name == path.stem and name not in heirs:
            is_meant = len(missing) <= 2
        else:
            is_data = missing == ["execute"] and not isinstance(getattr(cls, "parameters", None), Mapping)
            is_meant = len(missing) <= 1 and not (heirs or is_data or cls.__name__.startswith("_"))
        if is_meant:
            found.append(cls)
    return found


def name_of(cls: type, path: Path) -> str:
    name = getattr(cls, "name", None)
    return name if name and isinstance(name, str) else path.stem


def from_class(cls: Any, path: Path) -> Tool | Unavailable:
    """Run `check()` and make the one instance. Whatever those raise comes out as it is."""
    if missing := _missing(cls):
        raise SchemaError(f"{cls.__name__} is nearly a Jarvis tool. Add {' and '.join(missing)} to the class.")
    if callable(check := getattr(cls, "check", None)) and not check():
        needs = f"It needs `{condition}`." if (condition := condition_of(check)) else f"See {path} for what it needs."
        reason = f"{cls.__name__}.check() says that it cannot run here. {needs}"
        return Unavailable(name_of(cls, path), reason, str(path), expected=True)
    tool = _as_tool(cls(), lacking_imports(path))
    if tool.name != path.stem:
        log.warning("%s defines the tool %s, which Jarvis would skip. Name the file %s.py.", path, tool.name, tool.name)
    return tool


def _missing(cls: type) -> list[str]:
    absent = [member for member in _MEMBERS if not hasattr(cls, member)]
    return [member for member in absent if member == "execute" or not _is_set_when_built(cls, member)]


def _is_set_when_built(cls: Any, member: str) -> bool:
    """Whether a class that runs something, and is built with no arguments, assigns the member in an `__init__`."""
    builders = [one for base in cls.__mro__ if inspect.isfunction(one := vars(base).get("__init__"))]
    if not (builders and hasattr(cls, "execute")):
        return False
    needs_arguments = builders[0].__code__.co_argcount - len(builders[0].__defaults__ or ()) > 1
    steps = (step for builder in builders for step in dis.get_instructions(builder))
    return not needs_arguments and any((step.opname, step.argval) == ("STORE_ATTR", member) for step in steps)


def _as_tool(source: Any, lacking: list[str]) -> Tool:
    if not (isinstance(source.description, str) and callable(source.execute)):
        raise SchemaError(f"Tool {source.name}: description must be a string, and execute a method.")
    agent_apart = str(getattr(source, "protocol_version", "1.0")) == "2.0"
    agent_apart = agent_apart and len(inspect.signature(source.execute).parameters) > 1
    gap = f"Whatever needs {', '.join(lacking)} fails, since ferrule does not provide that." if lacking else ""

    def execute(**arguments: Any) -> object:
        call = current_call()
        try:
            given = (arguments, call.agent) if agent_apart else (arguments | {"agent": call.agent},)
            result = source.execute(*given)
            text = _text_of(threads.wait_for(result) if inspect.iscoroutine(result) else result, source.name)
        finally:
            end_turn()
        if _LATER_MESSAGE in lacking:
            call.added.append(f"No message or result can reach the conversation after this call has ended. {gap}")
        parts = [one for one in (text, *call.added) if one]
        return parts if any(isinstance(one, File) for one in parts) else "\n".join(map(str, parts)) or None

    parameters = normalise(source.parameters)
    if not agent_apart:  # some tools list it, though the model never gives it
        parameters["properties"].pop("agent", None)
        if isinstance(parameters.get("required"), list):
            parameters["required"] = [name for name in parameters["required"] if name != "agent"]
    description = as_lines(inspect.cleandoc(source.description).strip(), gap)
    tool = JarvisTool(source.name, description, parameters, execute, exclusive=True)
    tool.prints_progress = True  # this also gives each call a task of its own, which its context variables need
    return tool


def _text_of(result: object, name: str) -> str | None:
    if not (isinstance(result, Mapping) and "success" in result):
        raise ToolError(f'{name} ran, but returned no dict with "success" and "stdout". It gave: {render(result)[0]}')
    out, err = ("" if result.get(key) is None else render(result[key])[0] for key in ("stdout", "stderr"))
    if err.strip() and (out or result["success"]):
        out = f"{out}\n<stderr>\n{err}\n</stderr>" if out else f"<stderr>\n{err}\n</stderr>"
    if not result["success"]:
        raise ToolError(out or err)
    return out or None
