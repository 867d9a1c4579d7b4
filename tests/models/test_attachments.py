"""A picture or a PDF that a model refuses becomes a note, and costs nothing but itself."""

import base64
import json

import pytest

from ferrule import Agent, File, ModelError, Session
from ferrule.models import Profile
from ferrule.sessions import SqliteStore
from ferrule.testing import ScriptedModel, call
from tests.helpers import calls, events_of, refuses, says

LOGO, ICON = File(b"logo", "image/png", "logo.png"), File(b"icon", "image/png", "icon.png")
HUGE, PAPER = File(b"huge" * 99, "image/png", "huge.png"), File(b"%PDF", "application/pdf", "paper.pdf")
TOO_LARGE = "image dimensions exceed max allowed size: 8000 pixels"


def sent(server):
    """The names of the files in each request."""
    bodies, files = map(json.dumps, server.bodies), (LOGO, ICON, HUGE, PAPER)
    return [[file.name for file in files if base64.b64encode(file.data).decode() in body] for body in bodies]


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (500, "image input is not supported - hint: if this is unexpected, you may need to provide the mmproj"),
        (400, "Failed to deserialize the JSON body: unknown variant `image_url`, expected `text`"),
        (404, "No endpoints found that support image input"),
        (400, "Invalid content type. image_url is only supported by certain models."),
    ],
)
async def test_a_model_that_takes_no_pictures_is_sent_no_more(server, status, words):
    def draw() -> File:
        """Draw a logo."""
        return LOGO

    server.replies += [calls("draw"), refuses(status, words), says("I cannot see it."), says("Hi."), says("No.")]
    agent, session = Agent("openai:m", tools=[draw]), Session()

    events = await events_of(agent, session=session)
    later = await events_of(agent, session=session)
    other = await events_of(agent, attachments=[ICON, PAPER])

    assert sent(server) == [[], ["logo.png"], [], [], ["paper.pdf"]]
    assert server.bodies[2]["messages"][-1]["content"].endswith(f"{LOGO} could not be shown to you.")
    assert server.bodies[3]["messages"][:3] == server.bodies[2]["messages"]
    assert [[one.kind for one in run if one.type == "notice"] for run in (events, later, other)] == [
        ["file"],
        [],
        ["file"],
    ]
    assert session.messages[2].files == (LOGO,)


def test_a_webp_is_a_picture_on_a_system_without_a_table_of_types(tmp_path, monkeypatch):
    monkeypatch.setattr("mimetypes.guess_type", lambda _: (None, None))
    (tmp_path / "logo.WEBP").write_bytes(b"RIFF")

    assert File.from_path(tmp_path / "logo.WEBP").media_type == "image/webp"


async def test_pictures_and_pdfs_may_be_refused_in_turn(server):
    server.replies += [refuses(400, "unknown variant `image_url`"), refuses(400, "unknown variant `file`"), says("ok")]
    agent = Agent("openai:m")

    await agent.run("Look.", attachments=[LOGO, PAPER])

    assert sent(server) == [["logo.png", "paper.pdf"], ["paper.pdf"], []]
    assert agent.model.profile.file_types == ()


async def test_one_oversized_picture_costs_only_itself_also_in_a_reopened_session(server, tmp_path):
    server.replies += [refuses(400, TOO_LARGE), says("One."), says("Two."), says("Three.")]
    agent = Agent("openai:m")

    with SqliteStore(tmp_path / "s.db") as store:
        await agent.run("Look.", attachments=[HUGE, LOGO], session=store.session("a"))
        await Agent("openai:m").run("And this.", attachments=[ICON], session=store.session("a"))
    await agent.run("Look.", attachments=[HUGE])

    assert sent(server) == [["logo.png", "huge.png"], ["logo.png"], ["logo.png", "icon.png"], ["huge.png"]]


async def test_too_large_a_request_loses_its_old_files_first(server):
    server.replies += [says("One."), refuses(413, "Request Entity Too Large"), says("Two.")]
    agent, session = Agent("openai:m"), Session()

    await agent.run("Look.", attachments=[LOGO], session=session)
    await agent.run("And this.", attachments=[HUGE], session=session)

    assert sent(server)[1:] == [["logo.png", "huge.png"], ["huge.png"]]


async def test_an_unrelated_refusal_is_raised_and_teaches_nothing(server, caplog):
    server.replies += [refuses(400, "temperature is too high")] * 2 + [says("ok")]
    agent, session = Agent("openai:m"), Session()

    with pytest.raises(ModelError, match="temperature"):
        await agent.run("Look.", attachments=[LOGO], session=session)
    await agent.resume(session)

    assert sent(server) == [["logo.png"], [], ["logo.png"]]
    assert caplog.messages == []


@pytest.mark.parametrize("words", ["Bad request", "Unsupported image", "This model does not support image/bmp"])
async def test_a_refusal_that_is_not_of_all_pictures_blinds_nobody(server, words):
    server.replies += [refuses(400, words), says("One."), says("Two.")]
    agent, session = Agent("openai:m"), Session()

    await agent.run("Look.", attachments=[LOGO], session=session)
    await agent.run("And this.", attachments=[ICON], session=session)

    assert sent(server) == [["logo.png"], [], ["icon.png"]]


@pytest.mark.parametrize("name", ["openai-responses:m", "anthropic:m", "gemini:m"])
async def test_a_type_that_the_provider_does_not_list_is_not_sent(server, monkeypatch, name):
    for variable in ("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"):
        monkeypatch.setenv(variable, server.root)
    server.replies.append(refuses(401, "no key"))

    with pytest.raises(ModelError, match="no key"):
        await Agent(name).run("Look.", attachments=[LOGO, File(ICON.data, "image/tiff", "scan.tiff")])

    assert sent(server) == [["logo.png"]]
    assert "[scan.tiff: image/tiff, 4 bytes] could not be shown" in json.dumps(server.bodies)


async def test_a_profile_keeps_files_from_a_model_but_not_from_its_spare():
    blind, spare = ScriptedModel([call("calculate", text="1"), ModelError("down", "outage")]), ScriptedModel(["ok"])
    blind.profile, spare.name = Profile(file_types=()), "spare"
    notes = File(b"text", "text/plain")

    await Agent([blind, spare], tools=["calculate"]).run("Look.", attachments=[LOGO, PAPER, notes])

    assert [request.messages[0].files for request in blind.requests] == [(notes,), (notes,)]
    assert spare.requests[0].messages[0].files == (LOGO, PAPER, notes)


async def test_a_model_of_ones_own_may_just_raise():
    model = ScriptedModel([ModelError("I read only text."), "ok"])

    assert (await Agent(model).run("Look.", attachments=[PAPER])).text == "ok"
    assert model.requests[1].messages[0].text == f"Look.\n{PAPER} could not be shown to you."
