import asyncio
import gzip
import json
import logging
import traceback
from urllib.parse import quote

import pytest

from ferrule.builtins.service import Fault, Service, ServiceError
from ferrule.messages import File
from tests.builtins.replay import answer, replaying
from tests.helpers import Reply, free_port

KEY = "k3y/with+odd=signs"


@pytest.fixture
def shop(site, request):
    """Named after the test, since a port that comes round again would inherit a pause."""
    return lambda **options: Service(request.node.name, f"{site.root}/v2", "tools.shop", **options)


async def failure(request):
    with pytest.raises(ServiceError) as caught:
        await request
    return caught.value


async def test_queries_and_each_kind_of_body_arrive_whole(site, shop):
    site.fallback = lambda path: answer({"ok": "是"})
    service = shop(params={"key": KEY})

    reply = await service.get("a%2Fb/c", {"q": "x&y=天", "no": None, "flag": False, "n": [1, 2]})
    await service.post("json", json={"a": 1})
    await service.post("form", form={"a": "b c&"})
    await service.post("upload", form={"model": "m"}, files={"file": File(b"\0\1", "audio/wav", "a.wav")})

    query, as_json, form, upload = site.seen
    assert reply.json() == {"ok": "是"}
    assert (query.path, query.query) == ("/v2/a%2Fb/c", {"key": KEY, "q": "x&y=天", "flag": "false", "n": "2"})
    assert (json.loads(as_json.body), form.body) == ({"a": 1}, b"a=b+c%26")
    assert b'filename="a.wav"' in upload.body and b"\0\1" in upload.body and b'name="model"' in upload.body


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (answer({"error": {"message": "Bad key"}}, 401), "HTTP 401, Bad key. Do not retry. Tell the user"),
        (answer({"detail": {"error": "Too long"}}, 400), "Too long. Change the arguments"),
        (answer("<html><title>Bad &amp; gone</title><p>x", 502), "HTTP 502, Bad & gone. Try once more"),
        (answer("", 429, retry_after="3600"), "Do not try again for 3,600 s"),
        (answer(gzip.compress(b"0" * 100_000), content_encoding="gzip"), "over 5,000 bytes"),
        (Reply([b"a", 1.0, b"b"]), "no whole reply came in 0.3 s"),
        (Reply([b"a"], drop=True), "no whole reply came"),
    ],
)
async def test_a_failure_says_what_to_do(site, shop, reply, words):
    site.replies.append(reply)

    assert words in str(await failure(shop(retries=0, max_bytes=5000, timeout=0.3).get()))


async def test_a_busy_service_is_asked_again_but_not_for_ever(site, shop):
    busy = answer("", 429, retry_after="0")
    site.replies += [busy, answer("fine"), busy, busy, busy]

    assert (await shop().get()).text() == "fine"
    assert (await failure(shop().get())).kind == "busy"
    assert len(site.seen) == 5


async def test_a_post_is_never_repeated_unasked(site, shop):
    site.replies.append(answer("", 503, retry_after="0"))

    assert "may have done the work" in str(await failure(shop().post(form={"CMD": "Put"})))
    assert len(site.seen) == 1


async def test_instances_share_a_pace(site, shop):
    site.fallback = lambda path: answer("fine")

    outcomes = await asyncio.gather(*(shop(interval=100).get() for _ in range(3)), return_exceptions=True)

    assert len(site.seen) == 1
    assert [error.kind for error in outcomes[1:]] == ["busy", "busy"]


async def test_retry_after_holds_back_other_calls(site, shop):
    site.replies.append(answer("", 429, retry_after="900"))

    await failure(shop().get())

    assert "takes no more requests" in str(await failure(shop().get()))
    assert len(site.seen) == 1


async def test_a_service_says_which_replies_are_errors(site, shop):
    site.replies += [answer({"status": "0"}), answer({}, 404), answer("<title>Log in</title>")]
    service = shop(diagnose=lambda reply: Fault("quota", "spent") if reply.json().get("status") == "0" else None)

    assert (await failure(service.get())).kind == "quota"
    assert (await service.get(accept=[404])).status == 404
    assert "not JSON (Log in)" in str(await failure(service.get()))


async def test_no_spelling_of_the_key_reaches_an_error_or_a_log(site, shop, caplog):
    caplog.set_level(logging.DEBUG)
    site.fallback = lambda path: answer(f"{path} {KEY} {quote(KEY, safe='').lower()}", 500, retry_after="0")
    closed = Service("Closed", f"http://127.0.0.1:{free_port()}", "tools.shop", params={"key": KEY}, key=KEY)

    errors = [await failure(service.get()) for service in (shop(params={"key": KEY}, key=KEY), closed)]

    assert str(errors[0]).count("[hidden]") == 3
    assert "cannot reach 127.0.0.1" in str(errors[1])
    assert "k3y" not in "".join([caplog.text, repr(closed), *(str(traceback.format_exception(e)) for e in errors)])


async def test_a_key_does_not_follow_a_redirect(site, shop):
    with replaying(answer("moved")) as other:
        site.fallback = lambda path: answer("", 302, location=other.root)

        assert "has moved" in str(await failure(shop(headers={"x-key": KEY}, key=KEY).get()))
        assert not other.seen
        assert (await shop().get()).text() == "moved"
