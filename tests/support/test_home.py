import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ferrule import ConfigError
from ferrule.support.home import distrust, home, is_trusted, trust

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs links and file modes")


def test_the_home_has_a_default_and_reading_does_not_create_it(monkeypatch, tmp_path):
    monkeypatch.setenv("FERRULE_HOME", "~/elsewhere")
    assert home() == Path.home() / "elsewhere"
    monkeypatch.setenv("FERRULE_HOME", " ")
    assert home() == Path.home() / ".ferrule"

    assert not is_trusted(tmp_path)
    distrust(tmp_path)
    assert not home().exists()


def test_trust_covers_one_folder_until_it_is_withdrawn(tmp_path):
    (project := tmp_path / "项目").mkdir()
    (project / "inner").mkdir()

    trust(project / "inner" / "..")

    assert [is_trusted(path) for path in (project, project / "inner", tmp_path)] == [True, False, False]
    distrust(project)
    assert not is_trusted(project)
    with pytest.raises(ConfigError, match="is not a folder"):
        trust(tmp_path / "missing")


@posix_only
def test_the_store_is_private_and_follows_links(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")

    trust(tmp_path / "link")

    assert is_trusted(tmp_path / "real")
    assert (home() / "trusted.json").stat().st_mode & 0o777 == 0o600


@posix_only
def test_the_folder_that_holds_the_home_needs_no_trust_but_one_that_links_to_it_does(tmp_path):
    home().mkdir()
    (tmp_path / ".ferrule").symlink_to(home())

    assert is_trusted(home().parent)
    assert not is_trusted(tmp_path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"version": 2, "projects": {}}', "newer ferrule"),
        ('{"version": 1, "workspaces": ["/a', "damaged"),
        ('{"version": 1, "workspaces": [{}]}', "damaged"),
        ("", "damaged"),
    ],
)
def test_a_store_that_cannot_be_read_is_left_as_it_is(tmp_path, content, message):
    home().mkdir()
    (store := home() / "trusted.json").write_text(content)

    for action in (is_trusted, trust, distrust):
        with pytest.raises(ConfigError, match=message):
            action(tmp_path)
    assert store.read_text() == content


def test_writers_at_the_same_time_lose_nothing(tmp_path):
    projects = [tmp_path / str(number) for number in range(8)]
    for project in projects:
        project.mkdir()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(trust, projects))

    assert all(map(is_trusted, projects))


def test_a_home_that_cannot_be_made_is_named(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("FERRULE_HOME", str(tmp_path / "file" / "home"))

    with pytest.raises(ConfigError, match=r"cannot be written.*FERRULE_HOME"):
        trust(tmp_path)
