from pathlib import Path

import pytest

from ferrule import Session
from ferrule.sessions import SqliteStore
from ferrule.testing import call
from tests.runtime.test_attachments import NOTE, paths_in

pytestmark = [pytest.mark.real_program, pytest.mark.usefixtures("bubblewrap")]


@pytest.mark.parametrize("kept", ["in memory", "stored", "stored in the workspace"])
async def test_commands_and_a_python_that_began_earlier_read_an_attachment(bench, work, kept, monkeypatch):
    if kept == "stored in the workspace":
        monkeypatch.setenv("FERRULE_HOME", str(work / "own"))
    tools, alone = bench(), Session()

    def use(request):
        (path,) = paths_in(request)
        code = f"word + open({path!r}).read()"
        shell = f"cat {path}; ls {Path(path).parents[2]} | grep -c .; echo no > {path}"
        return [call("run_python_code", code=code), call("shell", command=shell)]

    with SqliteStore() as store:

        def session():
            return alone if kept == "in memory" else store.session("s")

        await tools.python("1", session=store.session("other"))
        await tools.python("word = 'Note: '", session=session())
        first = await tools.agent(use).run("Go.", session=session(), attachments=[NOTE])
        later = await tools.run(use, session=session())

    for python, shell in (first.tool_results, later):
        assert python.text == "'Note: Buy milk.'" and "Buy milk." in shell.text and "Read-only" in shell.text
        assert kept == "in memory" or "Buy milk.1\n" in shell.text
    assert not tools.asked
