"""Run `python -W error -m ferrule` as a fork of a process that has already imported the slow libraries.

The command is still a process of its own, with its arguments, environment, folder and pipes, and it joins its
threads and runs its exit handlers. That is why this is not multiprocessing's forkserver, whose children skip those.
"""

import atexit
import gc
import json
import os
import runpy
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from importlib import import_module

PRELOADED = (
    *("aiohttp", "jsonschema_rs", "rich.markdown", "rich.table", "truststore", "yaml"),
    *("ferrule.cli.add", "ferrule.cli.run", "ferrule.cli.sessions", "ferrule.cli.tools", "ferrule.tools.typed"),
    *("ferrule.dialects.families", "ferrule.models.chat_wire", "ferrule.sources.mcp.link"),
)
_one_at_a_time = threading.Lock()


def can_fork(environment):
    """Not on macOS, where libraries fail after a fork, nor with a variable that is read at the start or on import."""
    return sys.platform == "linux" and _read_at_start(environment) == _USUAL


def _read_at_start(environment):
    names = [name for name in environment if name.startswith(("PYTHON", "LANG", "LC_", "TZ", "OTEL_"))]
    return {name: environment[name] for name in names if name != "PYTHONDONTWRITEBYTECODE"}


_USUAL = _read_at_start(os.environ)


def run_forked(arguments, input, environment, cwd, timeout):
    """Like `subprocess.run` with captured text."""
    request = json.dumps([arguments, environment, os.path.abspath(cwd or ".")], default=os.fspath)  # noqa: PTH100
    with _one_at_a_time, ThreadPoolExecutor() as pool:
        server = _server()
        (its_in, stdin), (stdout, its_out), (stderr, its_err) = os.pipe(), os.pipe(), os.pipe()
        socket.send_fds(server, [request.encode()], [its_in, its_out, its_err])
        for number in (its_in, its_out, its_err):
            os.close(number)
        pid = int(server.recv(32))
        written = pool.submit(_write, stdin, input)
        status, out, err = pool.submit(server.recv, 32), pool.submit(_read, stdout), pool.submit(_read, stderr)
        try:
            done = subprocess.CompletedProcess(
                arguments, int(status.result(timeout)), out.result(timeout), err.result(timeout)
            )
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGKILL)
            raise
        written.result()
        return done


def _write(number, text):
    with suppress(BrokenPipeError), os.fdopen(number, "w", encoding="utf-8") as pipe:
        pipe.write(text or "")


def _read(number):
    with os.fdopen(number, encoding="utf-8") as pipe:
        return pipe.read()


@cache
def _server():
    ours, its = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with its:
        # Python sets up its three streams for what they are at the start, so these must be pipes already.
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [sys.executable, "-W", "error", __file__, str(its.fileno())]
        process = subprocess.Popen(command, env=_USUAL, cwd="/", pass_fds=[its.fileno()], **pipes)
    atexit.register(process.communicate)
    atexit.register(ours.close)
    assert ours.recv(32), process.stderr.read().decode()
    return ours


def _fork_for_each_request(client):
    """Returns only in a child, with what that is to run."""
    client.send(b"ready")
    while True:
        request, pipes, *_ = socket.recv_fds(client, 1 << 20, 3)
        if not request:
            os._exit(0)
        if not (pid := os.fork()):
            os.setsid()
            for number, pipe in enumerate(pipes):
                os.dup2(pipe, number)
        for pipe in pipes:
            os.close(pipe)
        if not pid:
            return json.loads(request)
        client.send(b"%d" % pid)
        client.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def _leave(status):
    """Taking the modules apart would be half of a short command's time. test_redirection.py covers that step."""
    if status:
        gc.collect()  # which warns of what was left open
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(*status)


def _main():
    del sys.path[0]  # this folder
    atexit.register(_leave, status := [])  # first, so that it runs last
    for name in PRELOADED:
        import_module(name)
    gc.freeze()  # or a child's collections would copy every page
    with socket.socket(fileno=int(sys.argv[1])) as client:
        sys.argv[1:], environment, cwd = _fork_for_each_request(client)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(cwd)
    sys.path.insert(0, cwd)
    try:
        runpy.run_module("ferrule", run_name="__main__", alter_sys=True)
    except SystemExit as end:
        if isinstance(end.code, int):
            status.append(end.code)
        raise


if __name__ == "__main__":
    _main()
