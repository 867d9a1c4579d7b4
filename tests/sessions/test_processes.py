import os
import subprocess
import sys

import pytest

from tests.helpers import ROOT

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="the scenes fork")


@pytest.fixture
def play(tmp_path):
    def play(scene):
        command = [sys.executable, "-m", "tests.sessions.processes", scene, tmp_path]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr

    return play


def test_a_run_killed_at_100_moments_loses_nothing_and_repeats_no_side_effect(play):
    play("kills")


def test_a_session_has_one_writer_and_is_free_as_soon_as_that_one_dies(play):
    play("one_writer")


def test_many_processes_create_and_write_one_store_at_once(play):
    play("many_writers")


def test_a_store_works_on_both_sides_of_a_fork(play):
    play("forked_store")


def test_a_full_disk_stops_the_run_before_its_side_effect_and_harms_nothing(play):
    play("full_disk")


def test_a_read_only_store_is_explained_and_works_once_it_is_writable(play):
    play("read_only")
