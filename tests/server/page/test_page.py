"""The web page in real Chromium, against a real server with a scripted model."""

import asyncio
import base64
import json
import random
import re
from importlib.resources import files
from typing import Literal

import pytest
from playwright.async_api import expect

from ferrule import Agent, File, tool
from ferrule.agents.hosting import Host, Listed
from ferrule.agents.spec import RunSpec
from ferrule.catalog.settings import load_settings
from ferrule.errors import ModelError
from ferrule.events import NoticeEvent, ReasoningEvent, RetractEvent
from ferrule.testing import ScriptedModel, call
from ferrule.undo.history import History
from ferrule.undo.store import opened
from ferrule.undo.versions import Change, Version
from tests.asking import FILLED, book
from tests.helpers import add
from tests.server.page.support import answered, button, gated_tool, requests_to, say

pytestmark = pytest.mark.real_program

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


async def test_notices_are_text_and_a_wait_is_one_line_that_goes_away(page, serve):
    gate = asyncio.Event()

    class Reading(ScriptedModel):
        async def stream(self, request):
            if not self.requests:
                yield NoticeEvent("retry", "<b>Busy</b>. **Again** in 1 s.")
                yield NoticeEvent("reading", "Reading: 1 of 9", 0.1)
                yield NoticeEvent("reading", "Reading: 6 of 9", 0.6)
                await gate.wait()
                yield NoticeEvent("reading", "Reading: 9 of 9", 1.0)
            async for part in super().stream(request):
                yield part

    served = await serve(Agent(Reading(["Let me check:", "It is 5."]), tools=[add]))
    await page.goto(f"{served.url}/#token={served.token}")
    await expect(page.locator("#prompt")).to_be_focused()
    await say(page, "Add 2 and 3")
    notes = page.locator("#transcript > .note")
    await expect(notes).to_have_text(["<b>Busy</b>. **Again** in 1 s.", "Reading: 6 of 9"])
    gate.set()
    await answered(page, "It is 5.")
    await expect(notes).to_have_text([re.compile("Busy"), re.compile("asked once more")])
    await expect(page.locator("#transcript > .prose")).to_have_text(["Let me check:", "It is 5."])


async def test_chat_with_calls_files_and_past_sessions(page, visit):
    def draw() -> File:
        """Draw a dot."""
        return File(PNG, "image/png", "dot.png")

    first = [ReasoningEvent("Hmm."), call("add", a="2", b=3), call("draw")]
    served = await visit([first, ["Wrong", RetractEvent("again"), "It is **5**."], "Hello."], tools=[add, draw])
    assert served.token not in page.url
    await page.locator("#picker").set_input_files({"name": "a.txt", "mimeType": "text/plain", "buffer": b"picked"})
    await page.locator("#prompt").evaluate("""box => {
        const data = (name) => { const d = new DataTransfer(); d.items.add(new File([name], name)); return d; };
        box.dispatchEvent(new ClipboardEvent("paste", {clipboardData: data("pasted")}));
        box.dispatchEvent(new DragEvent("drop", {dataTransfer: data("dropped"), bubbles: true}));
    }""")
    await expect(page.locator("#attached li")).to_have_count(3)
    await say(page, "Add two numbers")
    await answered(page, "It is 5.")
    assert {file.data for file in requests_to(served)[0].messages[0].files} == {b"picked", b"pasted", b"dropped"}
    await expect(page.get_by_text("Hmm.")).to_be_hidden()
    await page.get_by_text("1 repair").click()
    await expect(page.locator(".result").first).to_have_text("5")
    await expect(page.get_by_alt_text("dot.png")).to_have_js_property("naturalWidth", 1)
    live = await page.locator("#transcript").text_content()
    assert "Wrong" not in live

    await page.get_by_role("link", name="New chat").click()
    await page.locator("#choose").click()
    await page.get_by_role("checkbox", name="draw").uncheck()
    await button(page, "Done").click()
    await say(page, "Greet me")
    await answered(page, "Hello.")
    assert [one.name for one in requests_to(served)[-1].tools] == ["add"]
    await expect(page.locator("#sessions a")).to_have_count(2)
    await page.get_by_label("Search sessions").fill("numbers")
    await expect(page.locator("#sessions a")).to_have_count(1)
    await page.locator("#sessions a").click()
    await expect(page.locator("#transcript")).to_have_text(live)


async def test_another_agent_can_be_picked_and_a_refused_message_is_kept(page, serve):
    poet = Agent(ScriptedModel(["A verse."]))
    served = await serve(Host(load_settings(), Agent(ScriptedModel([])), {"poet": Listed("Rhymes.", lambda: poet)}))
    await page.goto(f"{served.url}/#token={served.token}")
    await page.locator("#choose").click()
    await page.locator("#agent").select_option("poet")
    await page.locator("#model").fill("nobody:nothing")
    await button(page, "Done").click()
    await say(page, "Rhyme")
    await expect(page.locator("#problem")).to_contain_text("'nobody:nothing' is not offered")
    await page.locator("#choose").click()
    await page.locator("#model").fill("")
    await button(page, "Done").click()
    await button(page, "Send").click()
    await answered(page, "A verse.")
    assert poet.model.requests[0].messages[0].text == "Rhyme"
    await page.reload()
    await expect(page.locator("#chosen")).to_contain_text("poet")


async def test_a_server_for_one_agent_shows_it_once_and_by_its_own_name(page, serve):
    clerk = Agent(ScriptedModel(["At your service."]), name="clerk")
    others = {"clerk": Listed("", lambda: clerk)}
    served = await serve(Host(load_settings(), clerk, others, RunSpec(agent="clerk.md")))

    await page.goto(f"{served.url}/#token={served.token}")

    await expect(page.locator("#chosen")).to_contain_text("clerk ·")
    await expect(page.locator("#agent option")).to_have_text(["clerk"])
    await say(page, "Hello")
    await answered(page, "At your service.")


async def test_approvals_show_the_preview_and_take_each_answer(page, visit):
    sent = []

    @tool(preview=lambda arguments, context: f"mail to {arguments['to']}\u202e")
    def mail(to: str) -> str:
        """Send a letter."""
        sent.append(to)
        return "sent"

    served = await visit([*(call("mail", to=to) for to in "abcd"), "Over."], tools=[mail], ask=["mail"])
    await say(page, "Write")
    await expect(page.locator(".approval pre")).to_have_text(r"mail to a\u{202e}")
    await page.reload()
    await page.get_by_label("Reason for denying").fill("not to them")
    await button(page, "Deny").click()
    for to, answer in [("b", "Allow once"), ("c", "Always allow")]:
        await expect(page.locator(".approval pre")).to_contain_text(f"mail to {to}")
        await button(page, answer).click()
    await answered(page, "Over.")
    assert sent == ["b", "c", "d"]
    assert "not to them" in requests_to(served)[1].messages[-1].text
    await expect(page.locator(".card")).to_have_count(4)


async def test_a_members_calls_and_questions_are_nested(page, visit):
    member = Agent(ScriptedModel([call("add", a=1, b=2), "Three."]), tools=[add], name="counter")
    await visit([call("call_agent", agent_name="counter", instruction="Add"), "Over."], team=[member], ask=["add"])
    await say(page, "Delegate")
    await page.locator(".member").get_by_role("button", name="Allow once").click()
    await answered(page, "Over.")
    await expect(page.locator(".member > .card")).to_have_attribute("data-state", "ok")
    await expect(page.locator(".member > .prose")).to_have_text("Three.")


async def test_a_reload_and_a_dropped_connection_lose_and_repeat_nothing(page, visit):
    slow, gate = gated_tool()
    served = await visit(["Earlier.", ["Starting.", call("slow")], "Finished."], tools=[slow])
    await say(page, "One")
    await answered(page, "Earlier.")
    await say(page, "Two")
    await expect(page.get_by_text("halfway")).to_be_visible()
    await page.locator("#prompt").fill("half a thought")
    await page.reload()
    await expect(page.get_by_text("halfway")).to_be_visible()
    await expect(page.locator("#prompt")).to_have_value("half a thought")
    async with page.expect_request(re.compile(r"events\?after=[1-9]")):
        for connection in list(served.server.server_state.connections):
            connection.transport.abort()
        gate.set()
    await answered(page, "Finished.")
    await expect(page.locator(".user, .prose")).to_have_text(["One", "Earlier.", "Two", "Starting.", "Finished."])
    await expect(page.locator(".card")).to_have_attribute("data-state", "ok")


async def test_a_stopped_or_failed_run_can_be_resumed(page, visit):
    slow, gate = gated_tool()
    await visit([call("slow"), ModelError("The model is away."), "Finished."], tools=[slow])
    await say(page, "Go")
    await expect(page.get_by_text("halfway")).to_be_visible()
    await button(page, "Stop").click()
    await expect(page.locator("#status")).to_have_text("Stopped.")
    gate.set()
    await page.reload()
    await button(page, "Resume").click()
    await expect(page.locator("#status")).to_contain_text("The model is away.")
    await button(page, "Resume").click()
    await answered(page, "Finished.")
    await expect(page.locator(".card")).to_have_count(1)


async def test_markup_stays_text_and_loads_nothing(page, visit):
    run = "window.ran=1"
    markup = (
        f'<script>{run}</script><img src="/leak" onerror="{run}"><iframe src="/leak"></iframe> '
        f"[a](javascript:{run}) [b](JaVaScRiPt:{run}) [c](data:text/html,x) [d](/leak)"
    )

    def echo(text: str) -> list:
        """Say it back."""
        svg = f'<svg xmlns="http://www.w3.org/2000/svg" onload="{run}"/>'
        return [text, File(svg.encode(), "image/svg+xml", markup), File(markup.encode(), "text/html", "a.html")]

    def answer(_):
        return f"{markup} ![picture]({served.url}/leak.png)\n\n```{markup}\n{markup}\n```\n\nEnd"

    served = await visit([[ReasoningEvent(markup), call("echo", text=markup), call(markup)], answer], tools=[echo])
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    await say(page, markup)
    await expect(page.locator(".prose")).to_contain_text("End")
    await expect(page.locator("#sessions a")).to_contain_text("<script>")
    await expect(page.locator(".user")).to_have_text(markup)
    await expect(page.locator(".files button")).to_have_count(2)
    await expect(page.locator(".prose a")).to_have_text(["Image: picture"])
    await expect(page.locator("body :is(script, img, iframe, [onload], [onerror])")).to_have_count(0)
    assert await page.evaluate("window.ran") is None
    assert asked and all(url.startswith(f"{served.url}/api/") for url in asked)


async def test_the_tool_form_gives_typed_arguments(page, visit):
    def book(city: str, nights: int, room: Literal["single", "double"], tags: list[str], pets: bool | None = None):
        """Book a room."""
        return repr((city, nights, room, tags, pets))

    await visit([], tools=[book, add], deny=["add"])
    await page.get_by_role("link", name="Tools").click()
    await page.get_by_role("link", name="add").click()
    await expect(page.locator(".unavailable")).to_contain_text("deny")
    await page.get_by_role("link", name="book").click()
    await page.get_by_label("city").fill("007")
    await page.get_by_label("nights").fill(str(2**53 + 1))
    await page.get_by_label("room").select_option(label="double")
    await page.get_by_label("tags").fill("[quiet")
    await button(page, "Run").click()
    await expect(page.get_by_label("tags")).to_be_focused()
    await page.get_by_label("tags").fill('["quiet"]')
    await button(page, "Run").click()
    await expect(page.locator(".result")).to_have_text(repr(("007", 2**53 + 1, "double", ["quiet"], None)))
    await page.get_by_label("pets").select_option(label="false")
    await button(page, "Run").click()
    await expect(page.locator(".result")).to_contain_text("False)")


async def test_the_keyboard_alone_logs_in_writes_and_approves(page, serve):
    served = await serve(Agent(ScriptedModel([call("add", a=1, b=2), "Three."]), tools=[add], ask=["add"]))
    keys = page.keyboard
    assert (await page.goto(served.url)).status == 401
    await expect(page.get_by_label("Token")).to_be_focused()
    await keys.type("wrong\n")
    await expect(page.locator("#login-error")).to_contain_text("did not accept")
    await keys.type(f"{served.token}\n")
    await expect(page.locator("#prompt")).to_be_focused()
    await keys.type("one")
    for composing in [{"isComposing": True}, {"keyCode": 229}]:
        await page.locator("#prompt").dispatch_event("keydown", {"key": "Enter", **composing})
    await keys.press("Shift+Enter")
    await keys.type("two\n")
    await expect(page.locator(".approval")).to_be_focused()
    await keys.press("Tab")
    await expect(button(page, "Allow once")).to_have_css("outline-style", "solid")
    await keys.press("Enter")
    await answered(page, "Three.")
    await expect(page.locator("#prompt")).to_be_focused()
    assert requests_to(served)[0].messages[0].text == "one\ntwo"


async def test_a_phone_never_scrolls_sideways_and_follows_the_dark_setting(page, visit):
    long = "x" * 300
    await page.set_viewport_size({"width": 340, "height": 640})
    await page.emulate_media(color_scheme="dark")
    wide = f"{long}\n\n```\n{long}\n```\n\n|a|b|\n|-|-|\n|{long}|c|\n"
    await visit([[wide, call(long, text=long), call("add", a=1, b=2)]], tools=[add], ask=["add"])
    await say(page, long)
    await expect(button(page, "Deny")).to_be_in_viewport()
    too_wide = "all => all.filter(one => one.scrollWidth > one.clientWidth).map(one => one.id || one.tagName)"
    assert await page.locator("html, #scroller, #dock").evaluate_all(too_wide) == []
    await expect(page.locator("body")).to_have_css("background-color", "rgb(25, 24, 23)")
    await button(page, "Menu").click()
    await button(page, "Switch between light and dark").click()
    await expect(page.locator("body")).to_have_css("background-color", "rgb(253, 252, 250)")
    await page.get_by_role("link", name="Tools").click()
    await page.locator("#tool-list a").click()
    await expect(button(page, "Run")).to_be_in_viewport()
    assert await page.locator("html, #tool").evaluate_all(too_wide) == []


MARKDOWN = {
    "**a** *b* ~~c~~ `*d*` \\*": "<p><strong>a</strong> <em>b</em> <del>c</del> <code>*d*</code> *</p>",
    "snake_case_name, 2 * 3 * 4, **open": "<p>snake_case_name, 2 * 3 * 4, **open</p>",
    "**a *b***": "<p><strong>a <em>b</em></strong></p>",
    "# One\r\n> two\r\n\r\n---": "<h2>One</h2><blockquote><p>two</p></blockquote><hr>",
    "3. a\n   - b\n\n4. c": '<ol start="3"><li><p>a</p><ul><li><p>b</p></li></ul></li><li><p>c</p></li></ol>',
    "- a\n  ````py\n  ```\n   b\n  ````\nc": "<ul><li><p>a</p><pre><code>```\n b\n</code></pre></li></ul><p>c</p>",
    "a|b\n-|-:\n`c\\|d`|2": (
        '<table><thead><tr><th>a</th><th class="right">b</th></tr></thead>'
        '<tbody><tr><td><code>c|d</code></td><td class="right">2</td></tr></tbody></table>'
    ),
    "[a](mailto:a@example.com) (http://localhost/b).": (
        '<p><a href="mailto:a@example.com">a</a> (<a href="http://localhost/b">http://localhost/b</a>).</p>'
    ),
}


async def test_markdown_is_the_same_however_it_is_cut(page):
    source = "".join(
        files("ferrule.server").joinpath("static", f"{name}.js").read_text("utf-8")
        for name in ("dom", "inline", "markdown")
    )
    draw = """
        return cases.map((pieces) => {
            const markdown = new Markdown();
            pieces.forEach((piece) => markdown.write(piece));
            return markdown.end().innerHTML;
        });"""
    chance = random.Random(1)
    marks = [*"*_`[]()|\\>#a ", "\n", "\n", "- ", "1. ", "  ", "```", "**", "-|-\n", "](http://localhost)", "b" * 900]
    texts = [*MARKDOWN, *("".join(chance.choices(marks, k=40)) for _ in range(300))]
    whole, cut = [
        await page.evaluate(f"cases => {{{source}{draw}}}", cases)
        for cases in ([[text] for text in texts], [re.findall(r"(?s)b{1,300}|.", text) for text in texts])
    ]
    assert whole == cut
    dressing = r'<figcaption>.*?</figcaption>|</?(span|div|figure)[^>]*>| (title|target|rel)="[^"]*"'
    assert [re.sub(dressing, "", html) for html in whole[: len(MARKDOWN)]] == list(MARKDOWN.values())


async def test_a_prompt_of_ferrules_own_is_not_shown_as_the_users(page, visit):
    await visit(["Five.", '{"n": 5}'], output={"type": "object", "required": ["n"]})
    await say(page, "Count.")
    await answered(page, '{"n": 5}')

    await page.reload()

    await expect(page.get_by_text("ferrule asked the model again")).to_be_visible()
    await expect(page.locator(".user")).to_have_text(["Count."])


def write(path, content="new\n"):
    return call("write_file", path=path, content=content)


def outline(page):
    """The prompts, the answers, ferrule's own messages and the heads of the lists of changes."""
    return page.locator(".user, .prose, .thought summary, .changes [role=status]")


async def test_the_keyboard_opens_a_diff_undoes_and_restores_what_was_left(page, visit, workspace):
    name, keys = "<img src=x onerror=alert(1)>.txt", page.keyboard
    (workspace / "notes.txt").write_text("keep\nold\n")
    edit = call("edit_file", path="notes.txt", old_text="old", new_text="<b>new</b>\u202e")
    await visit([call("read_file", path="notes.txt"), [edit, write(name)], "Done."], tools=["file_manager"])
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    await say(page, "Edit")
    await expect(page.locator(".rows code")).to_have_text([name, "notes.txt"])
    assert not any("/diff" in url for url in asked)
    await button(page, "Undo").focus()
    for key in ("Tab", "Tab", "Enter"):
        await keys.press(key)
    await expect(page.locator(".diff .removed")).to_have_text("-old")
    await expect(page.locator(".diff .added")).to_have_text(r"+<b>new</b>\u{202e}")

    (workspace / name).write_text("mine")
    await button(page, "Undo").press("Enter")
    await expect(button(page, "Redo")).to_be_focused()
    assert (workspace / "notes.txt").read_text() == "keep\nold\n"
    await expect(page.locator(".left p")).to_have_text(f"{name} is left as it is: it was changed since.")
    await page.reload()
    await expect(page.locator(".left p")).to_have_text(f"{name} is left as it is: it was changed since.")
    await expect(page.locator("#transcript :is(img, b)")).to_have_count(0)
    await button(page, "Restore anyway").press("Enter")
    await expect(button(page, "Redo")).to_be_focused()
    assert not (workspace / name).exists()
    await keys.press("Enter")
    await expect(button(page, "Undo")).to_be_focused()
    assert (workspace / name).read_text() == "mine"


async def test_each_turn_ends_with_its_changes_however_it_ended(page, visit, workspace):
    slow, gate = gated_tool()
    script = [write("a"), "One.", "Nothing.", [write("b"), write("c")], call("slow")]
    await visit([*script, write("d"), ModelError("The model is away.")], tools=["file_manager", slow])
    await say(page, "First")
    await expect(button(page, "Undo")).to_be_enabled()
    await say(page, "Second")
    await answered(page, "Nothing.")
    await asyncio.to_thread(History(workspace).restore)
    await say(page, "Third")
    await expect(page.get_by_text("halfway")).to_be_visible()

    await page.reload()

    shown = ["First", "One.", "Undid the changes to 1 file", "Second", "Nothing."]
    shown += ["ferrule told the model what you undid", "Third"]
    await expect(page.get_by_text("halfway")).to_be_visible()
    await expect(outline(page)).to_have_text(shown)
    await expect(button(page, "Redo")).to_be_disabled()
    await button(page, "Stop").click()
    await expect(outline(page)).to_have_text([*shown, "Changed 2 files"])
    gate.set()
    await button(page, "Resume").click()
    await expect(page.locator("#status")).to_contain_text("The model is away.")
    await expect(page.locator("#transcript > :last-child [role=status]")).to_have_text("Changed 3 files")
    await button(page, "Redo").click()
    shown[2] = "Changed 1 file"
    await expect(outline(page)).to_have_text([*shown, "Changed 3 files"])
    await page.reload()
    await expect(outline(page)).to_have_text([*shown, "Changed 3 files"])


async def test_thousands_of_files_and_lines_can_be_read_on_a_phone(page, visit, workspace):
    await page.set_viewport_size({"width": 340, "height": 640})
    await visit([write("a"), "Done."], tools=["file_manager"])
    await say(page, "Go")
    await answered(page, "Done.")
    with opened(workspace.resolve()) as store:
        version = Version(0o100644, store.keep(b"".join(b"line %d\n" % n for n in range(50_000))))
        store.put(1, [Change(store.root + b"/%b%d" % (b"x" * 100, n), None, version) for n in range(4999)])

    await page.reload()

    await expect(page.locator(".changes header")).to_contain_text("Changed 5,000 files")
    await button(page, "Show 200 more of 4,990").click()
    await expect(page.locator(".rows summary")).to_have_count(210)
    await expect(page.locator(".rows summary").nth(10)).to_be_focused()
    await page.get_by_label("Find a file").fill("X4998")
    await page.locator(".rows summary").click()
    await expect(page.locator(".diff .added").last).to_contain_text("+line 49999")
    assert await page.locator(".diff *").count() < 1000
    assert await page.locator("#scroller").evaluate("one => one.scrollWidth <= one.clientWidth")


async def test_a_tools_question_is_a_form_that_outlives_a_reload(page, visit):
    url = "https://example.com/pay?for=table"
    asks = [call("book"), call("book", url="javascript:alert(1)"), call("book", url=url), call("book")]
    served = await visit(asks, tools=[book])
    panel = page.locator(".approval")
    await say(page, "Book.")
    await expect(panel).to_contain_text("bistro, through book, asks:<b>Who</b>")
    await page.reload()

    await panel.get_by_label("<i>Name</i>").fill("A")
    await panel.get_by_label("smoking").select_option(label="No")
    await panel.get_by_label("place").select_option(label="Terrace")
    for extra in ("Cake", "Wine"):
        await panel.get_by_label(extra).check()
    await button(page, "Answer").click()
    await expect(panel.get_by_role("alert")).to_contain_text("name")
    await panel.get_by_label("<i>Name</i>").fill("Ada")
    await page.keyboard.press("Enter")

    await expect(panel).to_contain_text("javascript:alert(1)")
    await expect(panel.locator("a, .primary")).to_have_count(0)
    await button(page, "Decline").click()
    await expect(panel.get_by_role("link")).to_have_attribute("href", url)
    await button(page, "Go on").click()
    await expect(button(page, "Answer")).to_be_visible()
    await button(page, "Stop").click()
    await expect(page.locator("#status")).to_have_text("Stopped.")
    await expect(panel).to_have_count(0)

    results = [json.loads(one.text) for one in requests_to(served)[-1].messages if one.role == "tool"]
    assert results == [FILLED, None, {}]
