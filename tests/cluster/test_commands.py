"""`--temporal` on the commands."""

import sys

import pytest

from ferrule import ConfigError
from ferrule.cli.parser import parse
from ferrule.cli.remote import choice_for
from ferrule.cli.setup import spec_of
from ferrule.cluster import Cluster
from tests.cluster.support import effects, script
from tests.helpers import ferrule, free_port

PAY = ["pay", {"amount": 5}]


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["-t", "tools/mine.py"], "-t names a file"),
        (["-a", "mine.md"], "-a names a file"),
        (["--allow", "pay"], "Give --allow to `ferrule worker`"),
        (["--temperature", "0"], "Give --temperature to `ferrule worker`"),
        (["--no-record"], "needs the session in the store"),
    ],
)
def test_flags_that_a_worker_cannot_honour_are_refused(flags, reason):
    options = parse(["run", "--temporal", "127.0.0.1:1", *flags, "Hi."])

    with pytest.raises(ConfigError, match=reason):
        choice_for(spec_of(options), options)


def test_what_is_missing_is_named():
    with pytest.raises(ConfigError, match="--temporal"):
        Cluster()
    with pytest.raises(ConfigError, match="FERRULE_STORE"):
        Cluster("127.0.0.1:1")


@pytest.mark.real_program
def test_a_wrong_address_is_explained_in_plain_words(workers, temporal):
    for address, tls, advice in (
        (f"127.0.0.1:{free_port()}", "false", "Nothing listens there. Start it, or check the port."),
        ("127.0.0.1:port", "false", "Give it as HOST:PORT."),
        (temporal.address, "true", "It does not speak TLS. Set temporal.tls to false, or check the port."),
    ):
        failed = ferrule("run", "--temporal", address, "Hi.", env={"FERRULE_TEMPORAL_TLS": tls})

        assert failed.returncode == 1
        assert " ".join(failed.stderr.split()).endswith(f"Temporal cannot be reached at {address}. {advice}")


@pytest.mark.real_program
def test_the_namespace_is_checked(workers, temporal):
    unknown = ferrule("run", "--temporal", temporal.address, "Hi.", env={"FERRULE_TEMPORAL_NAMESPACE": "other"})

    assert (unknown.returncode, "Namespace other is not found" in unknown.stderr) == (2, True)


@pytest.mark.real_program
def test_run_asks_at_the_terminal_or_later(start, temporal):
    pexpect = pytest.importorskip("pexpect")
    start()
    command = ["run", "--temporal", temporal.address, script(PAY)]

    waiting = ferrule(*command, "--ask-later", "-s", "bill")
    assert (waiting.returncode, effects()) == (3, [])
    assert "ferrule sessions resume bill --approve" in waiting.stderr
    resumed = ferrule("sessions", "resume", "bill", "--approve")
    assert (resumed.stdout.strip(), effects()) == ("All done.", ["paid 5"])

    with pexpect.spawn(sys.executable, ["-m", "ferrule", *command], encoding="utf-8") as terminal:
        terminal.expect_exact("Run pay?")
        terminal.sendline("y")
        terminal.expect_exact("done.")
        terminal.expect(pexpect.EOF)
    assert effects() == ["paid 5"] * 2
