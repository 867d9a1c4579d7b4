"""Entries of every kind. The version-1 files hold `FIXTURE_ENTRIES`, and are never made again."""

from dataclasses import replace

from ferrule import AssistantMessage, File, ToolCall, ToolResult, Usage, UserMessage
from ferrule.sessions.entries import Compaction, Started

PICTURE = File(b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "image/png", "图.png")
ARGUMENTS = {"big": 10**30, "odd": "\ud800 \0", "nested": [{"a": None}, 1.5, True]}
CALLS = (
    ToolCall("a", "look", ARGUMENTS, ("took 'lok' for 'look'",), "hermes", {"signature": "c2ln"}),
    ToolCall("b", "send", {}),
)
FIXTURE_ENTRIES = [
    UserMessage("What is in 这张图?", (PICTURE,)),
    AssistantMessage("Let me look.", CALLS, "It is a picture.", "openai:m", Usage(10, 5, 2, 1), {"blocks": [{"k": 1}]}),
    Started("a"),
    Started("b"),
    ToolResult("b", "send", False, "It failed."),
    ToolResult("a", "look", True, "row 0 [cut]", (PICTURE,), 0.25, "".join(f"row {n}\n" for n in range(2000))),
    Compaction(1, "The user asked about a picture.", ((4, 100),), Usage(7, 3, 0, 1)),
    AssistantMessage("A cat", model="openai:m"),
    UserMessage("Answer in JSON.", automatic=True),
    AssistantMessage('"A cat"', model="ollama:n", usage=Usage(20, 4, 0, 1)),
]
ENTRIES = [
    *FIXTURE_ENTRIES[:4],
    replace(FIXTURE_ENTRIES[4], usage=Usage(0, 0, 0, 1, 3)),
    *FIXTURE_ENTRIES[5:7],
    replace(FIXTURE_ENTRIES[7], finish_reason="length"),
    *FIXTURE_ENTRIES[8:],
]
NOTES = {"state:basket": '["tea", 2]', "ferrule:command": '{"folder": "/", "flags": {}}', "model:chat": '"7"'}


def write(store, name, entries, notes=None, *, position=0, id="0123456789ab"):
    lease = store.lease(name)
    try:
        lease.write(id, position, entries, notes or {}, durable=False)
    finally:
        lease.release()
