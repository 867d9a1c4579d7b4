"""The protocol's conformance suite as the client of `/mcp`. `.ci/mcp-peers` installs it."""

import asyncio
import os

import pytest

from ferrule import Agent, Context, File, Tool, ToolError
from tests.sources.mcp.test_real_peers import node_program

pytestmark = pytest.mark.real_program

# The suite has no option for a header.
WITH_TOKEN = """
const plain = globalThis.fetch;
globalThis.fetch = (url, options = {}) => {
  const headers = new Headers(options.headers);
  if (String(url).startsWith(process.env.SERVED)) headers.set("authorization", `Bearer ${process.env.TOKEN}`);
  return plain(url, { ...options, headers });
};
"""
IMAGE, NOTE = File(b"\x89PNG\r\n\x1a\n", "image/png"), File(b"A note.", "text/plain", "note.txt")


def fail():
    raise ToolError("This tool always fails.")


def in_steps(context: Context):
    for fraction in (0, 0.5, 1):
        context.progress("working", fraction)
    return "Done."


FIXTURES = {
    "test_simple_text": lambda: "Some text.",
    "test_image_content": lambda: IMAGE,
    "test_audio_content": lambda: File(b"RIFF", "audio/wav"),
    "test_embedded_resource": lambda: NOTE,
    "test_multiple_content_types": lambda: ["Several.", IMAGE, NOTE],
    "test_error_handling": fail,
    "test_tool_with_progress": in_steps,
}
CALLS = ["simple-text", "image", "audio", "embedded-resource", "mixed-content", "error", "with-progress"]


@pytest.mark.parametrize("scenario", ["server-initialize", "ping", "tools-list", *(f"tools-call-{c}" for c in CALLS)])
async def test_conformance(serve, scenario, tmp_path):
    served = await serve(Agent(tools=[Tool(name, "A fixture.", function=one) for name, one in FIXTURES.items()]))
    (tmp_path / "token.cjs").write_text(WITH_TOKEN)
    node, *suite = node_program("conformance")
    process = await asyncio.create_subprocess_exec(
        *[node, "-r", "./token.cjs", *suite, "server", "--url", f"{served.url}/mcp", "--scenario", scenario],
        cwd=tmp_path,
        env=os.environ | {"SERVED": f"{served.url}/", "TOKEN": served.token},
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    report = (await process.communicate())[0].decode()

    assert process.returncode == 0, report
    assert "Passed: 1/1" in report
