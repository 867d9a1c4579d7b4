"""The engine's reading of the instructions and tools, kept between processes. Each run here loads it anew."""

import struct

import pytest

from ferrule import Agent, ModelSettings
from ferrule.models.local import LocalModel, prompt_cache
from ferrule.models.local.server import Server
from ferrule.support.home import home
from tests.helpers import add, events_of

pytestmark = pytest.mark.real_model

RULES = " ".join(f"Rule {number}: be kind." for number in range(40))
SECRET = "My passphrase is zebra quartz."


@pytest.fixture
def run(smol_gguf):
    async def run(instructions=RULES, prompt=SECRET):
        settings = ModelSettings(guided=False, max_tokens=8, temperature=0, context_size=2048)
        async with Agent(
            LocalModel(str(smol_gguf)), tools=[add], instructions=instructions, settings=settings
        ) as agent:
            events = await events_of(agent, prompt)
        return events[-1], [event.fraction for event in events if event.type == "notice" and event.kind == "reading"]

    return run


def states():
    return sorted((home() / "cache").rglob("*.state"))


async def test_a_long_prompt_shows_its_progress_and_is_not_read_twice(run):
    first, progress = await run()
    second, later_progress = await run()

    assert progress == sorted(progress) and (progress[0], progress[-1]) == (0, 1) and len(progress) > 2
    assert later_progress == [] and second.text == first.text
    assert second.usage.input_tokens - second.usage.cached_tokens < 20 < 300 < second.usage.cached_tokens


async def test_the_files_are_private_and_hold_nothing_of_the_conversation(run, smol_gguf):
    await run()

    (state,) = states()
    assert not any(path.stat().st_mode & 0o077 for path in (state.parent, *state.parent.iterdir()))
    assert not any(b"zebra" in path.read_bytes() for path in state.parent.iterdir())
    # A saved state holds its text as the tokens' numbers.
    server = Server(smol_gguf, 256, None)

    def holds(text):
        tokens = server.ask("/tokenize", {"content": text})["tokens"]
        return struct.pack(f"<{len(tokens)}i", *tokens) in state.read_bytes()

    assert holds(" be kind.") and not holds(" zebra quartz")


async def test_the_cache_keeps_to_its_size_by_dropping_what_was_used_longest_ago(run, monkeypatch):
    await run(RULES.replace("kind", "calm"))
    (calm,) = states()
    monkeypatch.setattr(prompt_cache, "MOST_BYTES", int(calm.stat().st_size * 2.5))
    await run(RULES.replace("kind", "fair"))
    (fair,) = set(states()) - {calm}
    await run(RULES.replace("kind", "calm"))

    await run()

    assert len(states()) == 2 and calm.exists() and not fair.exists()


async def test_a_damaged_file_or_an_unusable_home_costs_only_the_reading(run, monkeypatch, tmp_path):
    first, _ = await run()
    (state,) = states()
    size = state.stat().st_size
    state.write_bytes(state.read_bytes()[: size // 2])

    mended, progress = await run()

    assert (mended.text, [one.stat().st_size for one in states()]) == (first.text, [size]) and progress
    (tmp_path / "file").touch()
    monkeypatch.setenv("FERRULE_HOME", str(tmp_path / "file" / "home"))
    assert (await run())[0].text == first.text
