"""Python whose variables last through a session."""

import asyncio
import gc

import pytest

from ferrule import Session
from ferrule.sessions import SqliteStore
from tests.helpers import ferrule, save

pytestmark = [pytest.mark.real_program, pytest.mark.usefixtures("bubblewrap")]

GONE = "All variables and imports from earlier calls are gone."


async def test_variables_last_through_a_session_and_no_further(bench):
    box, session = bench(), Session()
    await box.python("import math\nx = 16", session=session)
    [same] = await box.python("print('root')\nmath.sqrt(x)", session=session)
    [other] = await box.python("x")

    assert same.text == "root\n4.0"
    assert other.text.endswith("NameError: name 'x' is not defined")


async def test_an_error_shows_only_the_models_code_and_keeps_the_variables(bench):
    results = await bench().python("x = 1\nx / 0", "def", "input()", "exit(2)", "import no_such_package", "x")

    assert [result.ok for result in results] == [False] * 5 + [True]
    assert results[0].text.startswith('Traceback (most recent call last):\n  File "<call 1>", line 2, in <module>\n')
    assert "SyntaxError" in results[1].text
    assert "EOFError" in results[2].text
    assert "no-such-package" in results[4].text.splitlines()[-1]
    assert results[5].text == "1"


async def test_it_is_real_python(bench, work):
    save(work / "mine.py", "NAME = '你好'")
    pool = "import multiprocessing\ndef f(x): return -x\n"
    pool += "with multiprocessing.get_context('fork').Pool(2) as p: y = p.map(f, [1])\ny"
    waits = "import asyncio\nawait asyncio.sleep(0, 5)"
    child = "import os\nprint(1); os.system('echo 2 >&2'); print(3)"
    results = await bench().python("import mine; mine.NAME", pool, waits, child, f"len({'x' * 2_000_000!r})")

    assert [result.text for result in results] == ["'你好'", "[-1]", "5", "1\n2\n3", "2000000"]


async def test_figures_come_back_once_as_images(bench):
    draw = "import matplotlib.pyplot as plt\nplt.plot([1, 2]); plt.show(); plt.figure(); plt.plot([3]); print('drawn')"
    drawn, after = await bench().python(draw, "pass")

    assert drawn.text.startswith("drawn\n")
    assert [(file.media_type, file.data[:4]) for file in drawn.files] == [("image/png", b"\x89PNG")] * 2
    assert (after.text, after.files) == ("(no output)", ())


async def test_a_crash_is_told_and_the_next_call_starts_afresh(bench):
    _, crash, after = await bench().python("x = 1", "import os\nprint('last words'); os.abort()", "'x' in dir()")

    assert crash.text.startswith("last words\nFatal Python error: Aborted")
    assert crash.text.endswith(f"Python ended with exit status 134. {GONE}")
    assert after.text == "False"


async def test_a_timeout_interrupts_and_keeps_the_variables(bench):
    _, late, after = await bench(timeout=1.5).python("x = 1", "print('started')\nwhile True: pass", "x")

    assert late.text.startswith("started\n")
    assert late.text.endswith("timed out after 1.5 s. It was interrupted, and the variables are kept.")
    assert after.text == "1"


async def test_code_that_ignores_the_interrupt_is_ended(bench, running, monkeypatch):
    monkeypatch.setattr("ferrule.sandbox.interpreter.GRACE_SECONDS", 0.1)
    [late] = await bench(timeout=1.5).python("import signal\nsignal.signal(2, signal.SIG_IGN)\nwhile True: pass")

    assert late.text.endswith(f"Python had to be ended. {GONE}")
    assert running() == []


async def test_cancelling_interrupts_and_keeps_the_variables(bench, work):
    box, session = bench(), Session()
    task = asyncio.create_task(box.python("x = 1\nopen('started', 'w').close()\nwhile True: pass", session=session))
    async with asyncio.timeout(20):
        while not (work / "started").exists():
            await asyncio.sleep(0.01)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task

    assert (await box.python("x", session=session))[-1].text == "1"


async def test_nothing_runs_between_calls_or_after_closing(bench, work, running):
    box, session = bench(), Session()
    start = "import subprocess\np = subprocess.Popen('while :; do echo >> log; sleep 0.01; done', shell=True)"
    await box.python(f"{start}\nimport os\nwhile not os.path.exists('log'): pass", session=session)
    await asyncio.sleep(0.05)
    written = (work / "log").read_text()
    await asyncio.sleep(0.1)

    assert (work / "log").read_text() == written
    assert "sh" in running()
    await box.tools[1].aclose()
    assert running() == []


async def test_a_forgotten_session_takes_its_process_along(bench, running):
    box, session = bench(), Session()
    await box.python("x = 1", session=session)
    assert running()

    del session
    async with asyncio.timeout(10):
        while running():
            await asyncio.sleep(0.01)
            gc.collect()


async def test_a_key_file_saved_between_calls_is_hidden_too(bench, work):
    box, session = bench(), Session()
    await box.python("x = 1", session=session)
    save(work / ".env", "private words")
    [result] = await box.python("open('.env').read()", session=session)

    assert "private" not in result.text
    assert f"covers {work}/.env, which is new or replaced. {GONE}" in result.text


async def test_a_tighter_mode_does_not_reuse_an_unconfined_process(bench, tmp_path):
    box, session, code = bench(), Session(), f"import os; os.path.exists({str(save(tmp_path / 'a', ''))!r})"

    assert (await box.python(code, session=session, mode="full"))[-1].text == "True"
    assert (await box.python(code, session=session))[-1].text.endswith(f"{GONE}\nFalse")


async def test_a_stored_session_keeps_its_variables_or_is_told(bench):
    box = bench()
    with SqliteStore() as store:
        await box.python("x = 1", session=store.session("s"))
        gc.collect()
        [here] = await box.python("x", session=store.session("s"))
        [elsewhere] = await bench().python("2", session=store.session("s"))

    assert here.text == "1"
    assert elsewhere.text.endswith(f"{GONE}\n2")


async def test_the_longest_idle_session_makes_room(bench, monkeypatch):
    monkeypatch.setattr("ferrule.builtins.python.MAX_INTERPRETERS", 2)
    box, (first, second, third) = bench(), (Session(), Session(), Session())
    for session in (first, second, first, third):
        await box.python("x = 1", session=session)

    assert (await box.python("x", session=first))[0].text == "1"
    assert GONE in (await box.python("x", session=second))[0].text


async def test_a_code_fence_is_dropped_and_notebook_syntax_is_explained(bench):
    fenced, magic = await bench().python("```python\nlen('```')\n```\n", "%matplotlib inline")
    assert fenced.text == "3"
    assert "not a notebook" in magic.text


async def test_a_refused_allocation_names_the_limit(bench):
    (result,) = await bench(memory_mb=200).python("bytearray(10**9)")
    assert "200 MB" in result.text
    assert "tools.python_interpreter.memory_mb" in result.text


async def test_a_second_session_is_not_asked_to_trust_the_stand_ins(bench, work):
    box, session = bench(), Session()
    await box.python("x = 1", session=session)
    assert (work / ".ferrule").is_dir()
    second = ferrule("tools", "call", "shell", '{"command": "echo two"}', cwd=work)
    assert (second.stdout, second.stderr) == ("two\n", "")
    assert (await box.python("x", session=session))[0].text == "1"
