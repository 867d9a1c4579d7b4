import subprocess
import sys

import pytest


@pytest.mark.parametrize("flag", ["--help", "--version"])
def test_the_help_and_the_version_do_not_load_the_loop(flag):
    command = [sys.executable, "-X", "importtime", "-m", "ferrule", flag]

    done = subprocess.run(command, capture_output=True, text=True, timeout=30, check=True)

    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "ferrule.cli.parser" in loaded
    assert not loaded & {"asyncio", "ferrule.agents.agent", "ferrule.runtime.loop"}
