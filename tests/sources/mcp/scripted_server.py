"""A stdio MCP server of the handshake era, without the SDK, so that it starts at once and can misbehave.

Its one argument is JSON: `tools` to list, two a page, a `log` file for what it receives, and the faults below.
"""

import json
import os
import signal
import sys
import time
from pathlib import Path

script = json.loads(sys.argv[1])
tools = script["tools"]


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def log(entry):
    with Path(script["log"]).open("a") as file:
        print(json.dumps(entry), file=file)


def call(name, arguments):
    if name == "crash":
        sys.exit("out of cheese")
    if name == "hang":
        return None
    if name == "wedge":
        time.sleep(60)
    if name == "reply":
        return arguments
    if name == "cut":
        return {"content": [{"type": "text", "text": "😀 \ud83d"}]}
    if name == "grow":
        tools.append({"name": "grown", "inputSchema": {"type": "object"}})
        send(method="notifications/tools/list_changed")
    seen = dict(os.environ) if name == "environment" else {"tool": name, "arguments": arguments, "pid": os.getpid()}
    return {"content": [{"type": "text", "text": json.dumps(seen)}]}


def answer(method, params):
    if method == "initialize":
        about = {"name": "scripted", "version": "1"}
        notes = {"instructions": script["instructions"].format(pid=os.getpid())} if "instructions" in script else {}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about, **notes}
    if method == "tools/call":
        return call(params["name"], params.get("arguments"))
    if cursors := script.get("cursors"):  # for each cursor, which tool comes and the next cursor
        index, following = cursors[params.get("cursor", "first")]
        return {"tools": [tools[index]], **({} if following is None else {"nextCursor": following})}
    start = int(params.get("cursor", 0))
    more = {"nextCursor": str(start + 2)} if start + 2 < len(tools) else {}
    return {"tools": tools[start : start + 2], **more, **({"nextCursor": "0"} if script.get("endless") else {})}


if script.get("stubborn"):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
log({"method": "start", "pid": os.getpid()})
if script.get("needs") and not Path(script["needs"]).exists():
    sys.exit(f"cannot open the database with {os.environ.get('DB_LOGIN')}")
print("Starting up! (This line is not JSON.)", flush=True)
for line in sys.stdin:
    request = json.loads(line)
    log(request)
    if "id" not in request or script.get("silent"):
        continue
    if request["method"] not in ("initialize", "tools/list", "tools/call"):
        send(id=request["id"], error={"code": -32601, "message": "Method not found"})
    elif (result := answer(request["method"], request.get("params") or {})) is not None:
        send(id=request["id"], result=result)
if script.get("stubborn"):
    time.sleep(60)
