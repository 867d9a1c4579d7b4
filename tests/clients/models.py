"""Scripted models for a task that every client can do: read note.txt, copy its word to out.txt, and say the word."""

import json
import re

from tests.helpers import calls, refuses, says

PROMPT = "Read note.txt, write its word to out.txt, and tell me the word."
WORD = re.compile(r"word-\d+")
EMPTY_CALLS = 4
# Each client's tools, with the parameter that takes the path.
READERS = {"read": ("filePath", "path"), "read_file": ("file_path", "path"), "exec_command": ("cmd",)}
WRITERS = ("write", "write_file", "apply_patch")


def tools_in(body):
    return {tool["function"]["name"]: tool["function"].get("parameters", {}) for tool in body.get("tools", ())}


def is_the_task(body):
    """Clients also ask for titles and the like."""
    return PROMPT in json.dumps(body["messages"]) and any(name in READERS for name in tools_in(body))


def sloppy(body, folder):
    """It does the task, but writes each call as broken text. It learns the word only from what the client sends."""
    word, tools = WORD.search(json.dumps(body["messages"])), tools_in(body)
    if not is_the_task(body):  # aider puts the file in the prompt, and reads edits from the answer
        return says(f"The word is {word[0]}.\n\nout.txt\n```\n{word[0]}\n```\n" if word else "A title")
    if sum(message["role"] == "tool" for message in body["messages"]) > 1:
        return says(f"The word is {word[0]}." if word else "I could not read it.")
    reader, writer = (next(name for name in names if name in tools) for names in (READERS, WRITERS))
    path = next(name for name in READERS[reader] if name in tools[reader]["properties"])
    if not word:  # Hermes, with Python's quotes and no closing tag
        arguments = {path: "cat note.txt" if path == "cmd" else str(folder / "note.txt")}
        return says("<tool_call>\n", repr({"name": reader, "arguments": arguments}))
    arguments = {path: folder / "out.txt", "content": word[0]}
    if writer == "apply_patch":
        arguments = {"input": f"*** Begin Patch\n*** Add File: out.txt\n+{word[0]}\n*** End Patch"}
    parameters = (f"<parameter={name}>\n{value}\n</parameter>\n" for name, value in arguments.items())
    return says(f"<function={writer}>\n", *parameters, "</function>\n</tool_call>")  # Qwen3-Coder, with no opening tag


def hopeless(body, asked):
    """First a call with no arguments, which the client has to refuse. After that, only calls that nobody can read."""
    if asked > 100:
        return refuses(400, "this is a storm")
    reader = next((name for name in READERS if name in tools_in(body)), "read")
    if is_the_task(body) and asked <= EMPTY_CALLS:
        return calls(reader)
    return says(f'<tool_call>\n{{"name": "{reader}", "arguments": {{"a" "b" ]]\n</tool_call>')
