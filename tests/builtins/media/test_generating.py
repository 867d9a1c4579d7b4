"""text2images, and which server gets which key."""

import base64
import json

import pytest

from ferrule.builtins import Surroundings
from ferrule.builtins.media import Media
from ferrule.testing import call
from tests.builtins.replay import answer, recorded, replaying
from tests.helpers import refuses

PNG, JPEG = b"\x89PNG\r\n\x1a\none", b"\xff\xd8\xfftwo"
DRAW = call("text2images", prompt="A cat")


def made(*items):
    return answer({"data": [{"b64_json": base64.b64encode(i).decode()} if type(i) is bytes else i for i in items]})


async def test_a_recorded_reply_is_saved(use, service, work):
    service.replies.append(recorded("openai_image.json"))
    assert json.loads((await use(DRAW)).text) == {"message_type": 2, "images": ["images/a-cat-1.png"]}
    assert len(use.model.requests) == 1  # the result is the answer
    assert (work / "images/a-cat-1.png").read_bytes().endswith(b"IEND\xaeB`\x82")


async def test_nothing_is_overwritten_and_the_prompt_is_no_path(use, service, work):
    (work / "images").mkdir()
    (work / "images/一只猫-1.png").write_text("mine")
    service.replies.append(made(PNG, JPEG))

    result = await use(call("text2images", prompt="../一只猫/", n=3))

    assert json.loads(result.text)["images"] == ["images/一只猫-2.png", "images/一只猫-1.jpg"]
    assert "一只猫" in result.text and json.loads(result.text)["notes"] == ["The server made only 2 of 3."]
    assert {path.read_bytes() for path in (work / "images").iterdir()} == {b"mine", PNG, JPEG}


@pytest.mark.parametrize(
    ("arguments", "settings", "size"),
    [
        ({"width": 512, "height": 512}, {}, "1024x1024"),
        ({"width": 1024, "height": 512}, {}, "1536x1024"),
        ({"width": 256, "height": 1024}, {}, "1024x1536"),
        ({"width": 512, "height": 256}, {"image_model": "sd"}, "512x256"),
        ({"width": 2048, "height": 2048}, {"image_model": "gpt-image-2.6-flare"}, "2048x2048"),
        ({"width": 2050, "height": 2050}, {}, "1024x1024"),
        ({"height": 512}, {"image_model": "sd"}, "512x512"),
        ({}, {"image_model": "sd", "image_size": "256*256"}, "256x256"),
        ({}, {"image_size": "Auto"}, "auto"),
    ],
)
async def test_chatchats_sizes_become_one_that_the_model_takes(use, service, arguments, settings, size):
    service.replies.append(made(PNG))
    result = await use(call("text2images", prompt="A cat", **arguments), **settings)

    model = settings.get("image_model", "gpt-image-2.6-flare")
    assert json.loads(service.seen[0].body) == {"model": model, "prompt": "A cat", "n": 1, "size": size}
    assert (f"so the size is {size}" in result.text) == (not settings)


async def test_a_link_is_fetched_without_the_key(use, service, work):
    service.replies += [made({"url": f"{service.root}/a.png?sig=a%2Fb"}), answer(PNG)]
    assert (await use(DRAW)).ok

    assert [seen.headers["authorization"] for seen in service.seen] == ["Bearer media-key-0123456789", None]
    assert service.seen[1].target == "/a.png?sig=a%2Fb"
    assert (work / "images/a-cat-1.png").read_bytes() == PNG


async def test_a_link_to_another_private_address_needs_listing(use, service):
    with replaying(answer(PNG)) as other:
        link = {"url": f"{other.root}/a.png"}
        service.replies += [made(link, JPEG), made({"url": "/hop"}), answer("", 302, location=link["url"]), made(link)]
        direct, redirected = await use(call("text2images", prompt="A cat", n=2)), await use(DRAW)

        assert json.loads(direct.text)["images"] == ["images/a-cat-1.jpg"]
        assert "Picture 1 was made but not saved" in direct.text
        assert "tools.media.private_hosts" in redirected.text and not redirected.ok and not other.seen
        assert (await use(DRAW, private_hosts=other.root)).ok


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (answer({"data": []}), "holds no picture"),
        (answer({"error": {"message": "no GPU"}}), "no GPU"),
        (made(b"<html>"), "is not PNG"),
        (made({"b64_json": "a"}), "not base64"),
        (refuses(400, "Blocked", "moderation_blocked"), "Change the arguments"),
        (refuses(401, "Wrong key media-key-0123456789"), "check the key"),
        (refuses(429, "Pay", "insufficient_quota"), "quota is used up"),
        (refuses(429, "Slow down", retry_after="0"), "Try again later"),
        (refuses(500, "Oops", retry_after="0"), "ask the user"),
    ],
)
async def test_a_failure_is_explained_and_not_sent_again(use, service, work, reply, words):
    service.replies.append(reply)
    result = await use(DRAW)

    assert not result.ok and words in result.text and "media-key" not in result.text
    assert len(service.seen) == 1 and not list((work / "images").iterdir())


async def test_nothing_is_paid_for_that_cannot_be_saved(use, service, work):
    (work / "images").write_text("a file")
    assert "cannot be created" in (await use(DRAW)).text
    (work / "images").unlink()
    (work / "images").symlink_to(work.parent)

    assert not (await use(DRAW)).ok and "outside the workspace" in use.asked[0]
    assert not (await use(DRAW, mode="read_only")).ok and not service.seen


@pytest.mark.parametrize(
    ("paired", "url_is_set", "sent"),
    [(True, False, "Bearer shell-key-0123"), (True, True, "Bearer shell-key-0123"), (False, True, None)],
)
async def test_the_environments_key_goes_only_to_its_url(use, service, monkeypatch, paired, url_is_set, sent):
    monkeypatch.setenv("OPENAI_API_KEY", "shell-key-0123")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{service.url}/" if paired else "")
    service.replies.append(made(PNG))
    await use(DRAW, url=service.url if url_is_set else "", api_key="")

    assert service.seen[0].headers["authorization"] == sent


@pytest.mark.parametrize(("settings", "remedy"), [({}, "OPENAI_API_KEY"), ({"api_key": "k" * 20}, "url beside it")])
async def test_without_a_server_only_image_qa_is_offered(service, monkeypatch, settings, remedy):
    monkeypatch.setenv("OPENAI_BASE_URL", service.url if settings else "")
    media = Media(Surroundings(settings))

    assert [tool.name for tool in await media.list_tools()] == ["image_qa"]
    assert [one.name for one in media.unavailable if remedy in one.reason] == ["text2images", "audio_qa"]
