"""The page says what is true: while it waits, after a reload, in a second tab and on a phone."""

import asyncio
import re

import pytest
from playwright.async_api import expect

from ferrule import Agent, Context, Toolset, load_model, tool
from ferrule.errors import ModelError, ToolError
from ferrule.events import NoticeEvent
from ferrule.testing import ScriptedModel, call
from tests.helpers import add, free_port
from tests.server.page.support import answered, button, gated_tool, requests_to, say

pytestmark = pytest.mark.real_program

PHONE = {"width": 360, "height": 640}


def endings(page):
    """What each card says of its call."""
    return page.locator(".card .time")


def saying(*starts):
    return [re.compile(f"^{start}") for start in starts]


async def second_tab(page):
    tab = await page.context.new_page()
    await tab.goto(page.url)
    return tab


async def test_a_wait_has_a_name_and_a_clock_and_its_retries_outlive_a_reload(page, visit):
    (slow, tool_gate), gate, started = gated_tool(), asyncio.Event(), asyncio.Event()

    class Busy(ScriptedModel):
        async def stream(self, request):
            if not self.requests:
                yield NoticeEvent("fallback", "The first is down.")
                yield NoticeEvent("retry", "It is busy.")
                await gate.wait()
            async for part in super().stream(request):
                yield part

    class Starting(Toolset):
        async def list_tools(self):
            await started.wait()
            return [slow]

    await visit(Busy([call("slow"), ModelError("The model is away."), "Finished."]), tools=[Starting()])
    status, notes = page.locator("#status"), page.locator(".note")
    await say(page, "Go")
    await expect(status).to_contain_text("Waiting for the tools to start")
    started.set()
    await expect(status).to_have_text(re.compile(r"^Waiting for the fallback model, try 2 · ([2-9]|\d\d) s$"))
    await expect(page.locator("#sessions [aria-current]")).to_contain_text("running")
    await page.reload()
    await expect(status).to_contain_text("try 2")
    assert int(re.search(r"(\d+) s$", await status.text_content())[1]) >= 2
    gate.set()
    await expect(status).to_have_text(re.compile(r"^Waiting for slow · \d+ s$"))
    tool_gate.set()
    await expect(status).to_have_text("The model is away.")
    await page.reload()
    await expect(status).to_have_text("The model is away.")
    await expect(notes).to_have_text(["The first is down.", "It is busy."])
    await button(page, "Resume").dblclick()
    await answered(page, "Finished.")


async def test_each_try_at_an_address_that_never_answered_is_shown(page, visit):
    await visit(load_model("m", base_url=f"http://127.0.0.1:{free_port()}"))
    await say(page, "Go")
    await expect(page.locator(".note")).to_contain_text(["Trying again", "Trying again"])


async def test_each_call_says_how_it_ended_in_every_tab(page, visit):
    slow, _ = gated_tool()

    def fail() -> str:
        """Go wrong, and claim a denial."""
        raise ToolError("fail did not run: the user said no.")

    step = [call("add", a=1, b=2), call("add", a=3, b=4), call("fail"), call("banned"), call("slow")]
    await visit([step], tools=[add, fail, slow, tool(fail, name="banned")], ask=["add"], deny=["banned"])
    await say(page, "Go")
    await button(page, "Deny").first.click()
    tab = await second_tab(page)
    for one in (page, tab):
        await expect(endings(one)).to_have_text(["Denied", "Needs approval", "Waiting", "Denied", "Waiting"])
    await button(tab, "Allow once").click()
    await expect(endings(page)).to_have_text(saying("Denied", r"\d", "Failed", "Denied", "Running"))
    await button(page, "Stop").click()
    ended = saying("Denied", r"\d", "Failed", "Denied", "Stopped")
    await expect(endings(tab)).to_have_text(ended)
    await page.reload()
    await expect(endings(page)).to_have_text(ended)


async def test_a_stopped_member_goes_on_and_inner_calls_outlive_a_reload(page, visit):
    slow, _ = gated_tool()

    @tool(read_only=True)
    async def twice(context: Context) -> str:
        """Add through another tool."""
        return (await context.call_tool("add", {"a": 2, "b": 2})).text

    member = Agent(ScriptedModel([call("twice"), call("slow"), "Four."]), tools=[twice, add, slow], name="counter")
    served = await visit([call("call_agent", agent_name="counter", instruction="Add"), "Over."], team=[member])
    await say(page, "Delegate")
    await expect(page.locator("#status")).to_contain_text("Waiting for slow")
    await button(page, "Stop").click()
    await expect(endings(page)).to_have_text(saying("Not finished", r"\d", r"\d", "Stopped"))
    await page.reload()
    await button(page, "Resume").click()
    await answered(page, "Over.")
    assert requests_to(served)[-1].messages[-1].text == "Four."
    live = await page.locator("#transcript").text_content()
    await page.reload()
    await expect(page.locator("#transcript")).to_have_text(live)
    await expect(page.locator(".member .member .name")).to_have_text("add")


async def test_ticks_outlive_a_reload_and_follow_tools_that_break_and_are_mended(page, visit, workspace):
    def write_tool(name, body="return 1"):
        (workspace / "kit" / f"{name}.py").write_text(f'def {name}():\n    """Count."""\n    {body}\n')

    (workspace / "kit").mkdir()
    for name in ("one", "two", "three"):
        write_tool(name)
    (workspace / "kit" / "four.py").write_text('import _aid\ndef four():\n    """Count."""\n')
    served = await visit(["First.", "Second."], tools=[workspace / "kit"])
    await page.locator("#choose").click()
    await page.get_by_role("checkbox", name="two").uncheck()
    await page.reload()
    await expect(page.locator("#chosen")).to_contain_text("1 tool off")
    await say(page, "Go")
    await answered(page, "First.")

    await page.locator("#to-tools").click()
    await expect(page.locator("#tool-list .off")).to_contain_text("four")
    (workspace / "kit" / "_aid.py").touch()
    write_tool("three", "return (")
    await page.locator("#to-tools").click()
    await expect(page.locator("#tool-list .off")).to_contain_text("three")
    await page.go_back()
    await answered(page, "First.")
    await say(page, "Again")
    await answered(page, "Second.")
    offered = [{one.name for one in request.tools} for request in requests_to(served)]
    assert offered == [{"one", "three"}, {"one", "four"}]
    assert (await served.client.post("/api/runs", json={"prompt": "Go", "tools": ["one", "three"]})).status_code == 201


async def test_the_second_half_of_a_double_click_does_nothing(page, visit):
    slow, _ = gated_tool()
    await visit([call("add", a=1, b=2), call("add", a=3, b=4), call("slow")], tools=[add, slow], ask=["add"])

    async def click_twice(name, between):
        await button(page, name).hover()
        for count in (1, 2):
            await page.mouse.down(click_count=count)
            await page.mouse.up(click_count=count)
            await between()

    await page.locator("#prompt").fill("Go")
    await click_twice("Send", expect(button(page, "Deny")).to_be_visible)
    await click_twice("Allow once", lambda: expect(endings(page)).to_have_text(saying(r"\d", "Needs approval")))
    await button(page, "Allow once").click()
    await page.locator("#prompt").fill("Not yet")
    await click_twice("Stop", lambda: expect(page.locator("#status")).to_have_text("Stopped."))
    await expect(page.locator(".user")).to_have_text(["Go"])


async def test_the_address_the_list_and_the_conversation_agree(page, visit):
    slow, gate = gated_tool()
    await visit(["One.", call("slow"), "More.", "Two."], tools=[slow])

    async def shows(tab, title, *prompts):
        await expect(tab.locator(".user")).to_have_text(list(prompts))
        await expect(tab.locator("#side [aria-current]")).to_contain_text([title])
        assert tab.url.partition("#")[2] == (await tab.locator("#side [aria-current]").get_attribute("href"))[1:]

    await say(page, "First")
    await answered(page, "One.")
    await page.locator("#prompt").fill("a draft")
    tab = await second_tab(page)
    await page.get_by_role("link", name="New chat").click()
    await expect(page.locator("#prompt")).to_have_value("")
    await say(page, "Second")
    await expect(page.get_by_text("halfway")).to_be_visible()
    await shows(page, "Second", "Second")
    await page.go_back()
    await shows(page, "New chat")
    await page.go_back()
    await shows(page, "First", "First")
    await expect(page.locator("#prompt")).to_have_value("a draft")

    await say(tab, "Elsewhere")
    await shows(page, "First", "First", "Elsewhere")
    await answered(tab, "More.")
    gate.set()
    tab.on("dialog", lambda dialog: dialog.accept())
    await button(tab, "Delete First").click()
    await shows(tab, "New chat")
    await expect(page.locator("#problem")).to_contain_text("deleted")
    await shows(page, "New chat")
    await expect(page.locator("#prompt")).to_have_value("a draft")
    await page.go_forward()
    await page.go_forward()
    await answered(page, "Two.")


async def test_every_error_is_in_view_on_a_phone(page, visit):
    slow, _ = gated_tool()
    await page.set_viewport_size(PHONE)
    await visit([["A line.\n\n" * 80, call("slow")], ModelError("It is away. " * 200)], tools=[slow])
    await say(page, "Go")
    await button(page, "Menu").click()
    page.on("dialog", lambda dialog: dialog.accept())
    await button(page, "Delete Go").click()
    await expect(page.locator("#problem")).to_be_in_viewport(ratio=1)
    await button(page, "Menu").click()
    await button(page, "Stop").click()
    await button(page, "Resume").click()
    await expect(page.locator("#status")).to_contain_text("It is away.")
    for part in ("#status", "#resume", "#send", ".card summary"):
        await expect(page.locator(part)).to_be_in_viewport(ratio=0.9)
    await page.route("**/api/tools?*", lambda route: route.abort())
    await page.locator("#choose").click()
    await expect(page.locator("dialog #problem")).to_be_in_viewport(ratio=1)
