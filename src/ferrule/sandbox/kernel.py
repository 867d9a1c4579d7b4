"""The program that runs a model's Python. It is passed to `python -c`, so it cannot import ferrule.

Each line on the socket is a piece of code, as JSON, and gets one line in answer. Whatever the model should read goes
to standard output, where it stays in order with what child processes and C code write.
"""

import ast
import base64
import ctypes
import importlib
import inspect
import io
import json
import linecache
import os
import signal
import sys
import traceback
import types
import warnings
from contextlib import suppress
from functools import partial
from typing import Any

MAX_FIGURES = 10
MAX_FIGURE_BYTES = 20 * 1024 * 1024


def serve(descriptor: int) -> None:
    os.set_inheritable(descriptor, False)
    signal.signal(signal.SIGINT, lambda *_: None)
    warnings.filterwarnings("ignore", ".*non-interactive, and thus cannot be shown")
    main = types.ModuleType("__main__")  # pickle and multiprocessing look for the model's functions there
    sys.modules["__kernel__"], sys.modules["__main__"] = sys.modules["__main__"], main
    sys.argv[:], sys.path[:0], sys.dont_write_bytecode = [""], [""], True
    own, libc = os.getpid(), ctypes.CDLL(None)
    with open(descriptor, "rb") as requests, open(descriptor, "wb", closefd=False) as replies:
        for number, line in enumerate(requests, 1):
            reply = answer(json.loads(line), f"<call {number}>", vars(main))
            for stream in (sys.stdout, sys.stderr):
                with suppress(Exception):
                    stream.flush()
            libc.fflush(None)
            if os.getpid() != own:  # the code forked
                os._exit(0)
            replies.write(json.dumps(reply).encode() + b"\n")
            replies.flush()


def answer(code: str, name: str, variables: dict[str, Any]) -> dict[str, Any]:
    reply: dict[str, Any] = {"ok": True, "figures": [], "missing": ""}
    for step in (partial(execute, code, name, variables), partial(take_figures, reply["figures"])):
        try:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            try:
                step()
            finally:
                signal.signal(signal.SIGINT, lambda *_: None)
        except SystemExit as error:
            reply["ok"] = error.code in (None, 0)
            say(f"SystemExit: {error.code}\n")
        except BaseException as error:
            reply["ok"] = False
            if isinstance(error, ModuleNotFoundError):
                reply["missing"] = str(error.name or "")
            say(describe(error))
            if isinstance(error, SyntaxError) and (error.text or "").lstrip().startswith(("%", "!")):
                say("This is plain Python, not a notebook: leave out % and ! lines. Figures are shown without them.\n")
    return reply


def execute(code: str, name: str, variables: dict[str, Any]) -> None:
    importlib.invalidate_caches()
    linecache.cache[name] = (len(code), None, [f"{line}\n" for line in code.split("\n")], name)
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    tree = compile(code, name, "exec", flags | ast.PyCF_ONLY_AST)
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    pieces = [compile(tree, name, "exec", flags)]
    if last:
        pieces.append(compile(ast.Expression(last.value), name, "eval", flags))
    for piece in pieces:
        value = eval(piece, variables)
        if piece.co_flags & inspect.CO_COROUTINE:
            import asyncio

            value = asyncio.run(value)
    if value is not None:
        variables["_"] = value
        say(f"{value!r}\n")


def take_figures(figures: list[str]) -> None:
    if not (pyplot := sys.modules.get("matplotlib.pyplot")):
        return
    numbers, room = pyplot.get_fignums(), MAX_FIGURE_BYTES
    try:
        for number in numbers[:MAX_FIGURES]:
            pyplot.figure(number).savefig(image := io.BytesIO(), format="png", bbox_inches="tight")
            if (room := room - image.tell()) >= 0:
                figures.append(base64.b64encode(image.getvalue()).decode())
    finally:
        pyplot.close("all")
    if len(figures) < len(numbers):
        say(f"Only {len(figures)} of {len(numbers)} figures are shown. Draw fewer or smaller ones in one call.\n")


def describe(error: BaseException) -> str:
    """A traceback without this program's frames."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals is globals():
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))


def say(text: str) -> None:
    """The code may have replaced or closed `sys.stdout`."""
    with suppress(OSError), open(1, "wb", closefd=False) as stream:
        stream.write(text.encode(errors="backslashreplace"))


if __name__ == "__main__":
    serve(int(sys.argv[1]))
