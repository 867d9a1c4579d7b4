import base64
from typing import Annotated

import pydantic
import pydantic.v1
import pytest
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import (
    BaseTool,
    InjectedToolArg,
    InjectedToolCallId,
    StructuredTool,
    Tool,
    ToolException,
    tool,
)

from ferrule import Agent, File
from ferrule.compat.langchain import from_langchain, is_langchain_tool
from ferrule.testing import ScriptedModel, call
from tests.compat.plugin_support import found_in


async def result_of(source, arguments=None, **options):
    return await Agent(tools=[from_langchain(source)]).call_tool(source.name, arguments, **options)


@tool
def repeat(context: str, times: int = 2) -> dict:
    """Repeat a text."""
    return {"said": context * times}


@tool
async def shout(text: str) -> str:
    """Shout."""
    return text.upper()


class OnlyAsync(BaseTool):
    name: str = "only_async"
    description: str = "Add one."

    def _run(self, n: int, run_manager=None):
        raise NotImplementedError

    async def _arun(self, n: int, run_manager=None):
        return n + 1


class OnlySync(OnlyAsync):
    def _run(self, n: int):
        return n - 1

    async def _arun(self, n: int):
        raise NotImplementedError


@pytest.mark.parametrize(
    ("source", "arguments", "text"),
    [
        (repeat, {"context": "元"}, '{"said": "元元"}'),
        (shout, {"text": "a"}, "A"),
        (OnlyAsync(), {"n": "1"}, "2"),
        (OnlySync(), {"n": 1}, "0"),
        (Tool("upper", str.upper, "Upper-case."), '"bare"', "BARE"),
        (StructuredTool.from_function(lambda: ["a", "b"], name="letters", description="List."), {}, '["a", "b"]'),
    ],
)
async def test_each_kind_of_tool_runs(source, arguments, text):
    assert is_langchain_tool(source)
    assert not is_langchain_tool(type(source))
    assert (await result_of(source, arguments)).text == text


class Version1(pydantic.v1.BaseModel):
    n: int = pydantic.v1.Field(ge=1, description="How many")


class Version2(pydantic.BaseModel):
    n: int = pydantic.Field(ge=1, description="How many")


PLAIN = {"properties": {"n": {"type": "integer", "minimum": 1, "description": "How many"}}, "required": ["n"]}


@pytest.mark.parametrize("schema", [Version1, Version2, PLAIN])
async def test_each_kind_of_schema_is_shown_and_enforced(schema):
    source = StructuredTool(name="double", description="Double.", args_schema=schema, func=lambda n: n * 2)

    assert from_langchain(source).parameters["properties"] == PLAIN["properties"]
    assert (await result_of(source, {"n": 2})).text == "4"
    assert "did not run" in (await result_of(source, {"n": 0})).text


async def test_injected_arguments_come_from_deps_and_never_from_the_model():
    @tool
    def who(
        greeting: str,
        user: Annotated[str, InjectedToolArg],
        id: Annotated[str, InjectedToolCallId],
        config: RunnableConfig,
    ) -> str:
        """Greet the user."""
        return f"{greeting} {user} {id[:4]}"

    assert list(from_langchain(who).parameters["properties"]) == ["greeting"]
    assert (await result_of(who, {"greeting": "Hi"}, deps={"user": "Ann"})).text == "Hi Ann call"
    assert "user: not accepted" in (await result_of(who, {"greeting": "Hi", "user": "Bo"})).text
    assert "deps={'user': ...}" in (await result_of(who, {"greeting": "Hi"})).text


async def test_return_direct_ends_the_run_without_the_artifact():
    @tool(return_direct=True, response_format="content_and_artifact")
    def fetch() -> tuple:
        """Fetch."""
        return "2 rows", ["private", "rows"]

    assert (await Agent(ScriptedModel([call("fetch")]), tools=[from_langchain(fetch)]).run("Go.")).text == "2 rows"


async def test_an_image_block_becomes_a_file():
    @tool
    def draw() -> list:
        """Draw."""
        image = {"type": "image", "base64": base64.b64encode(b"png").decode(), "mime_type": "image/png"}
        return [{"type": "text", "text": "Here."}, image]

    result = await result_of(draw)

    assert (result.text.splitlines()[0], result.files) == ("Here.", (File(b"png", "image/png"),))


@pytest.mark.parametrize(("handler", "text"), [(False, "No city."), (True, "No city."), ("Try Oslo.", "Try Oslo.")])
async def test_a_tool_exception_fails_the_call(handler, text):
    def fail():
        raise ToolException("No city.")

    result = await result_of(StructuredTool.from_function(fail, description="Fail.", handle_tool_error=handler))

    assert (result.ok, result.text) == (False, text)


def test_a_file_gives_its_own_instances_lists_and_subclasses(save):
    save("near.py", "from langchain_core.tools import Tool\nnear = Tool('near', str.upper, 'Imported.')")
    source = """
        from langchain_core.tools import BaseTool, StructuredTool, Tool, tool
        from near import near

        @tool
        def one():
            "One."

        kit = [one, near, Tool("two", str.upper, "Two.")]

        class Base(BaseTool):
            description: str = "Mine."
            def _run(self): ...

        class Three(Base):
            name: str

        class Four(Base):
            name: str = "four"

        class Broken(Base):
            name: str

        three = Three(name="three")
    """

    *tools, broken = found_in(save("mine.py", source))

    assert [one.name for one in tools] == ["one", "two", "three", "four"]
    assert (broken.name, "Field required" in broken.reason) == ("Broken", True)
