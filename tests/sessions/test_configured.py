"""The settings `store` and `temporal`, and the commands that follow them."""

import pytest

from ferrule import ConfigError
from ferrule.catalog.settings import load_settings
from ferrule.catalog.settings.cluster import TemporalSettings
from ferrule.sessions import SqliteStore
from ferrule.support.home import home
from tests.helpers import ferrule, save, says


def test_the_commands_use_the_configured_store(place, store, server, monkeypatch, tmp_path):
    monkeypatch.setenv("FERRULE_STORE", str(place))
    server.replies += [says("Lisbon."), says("Porto.")]
    flags = "--model", "openai:m", "--session", "trip"

    assert ferrule("run", *flags, "Where?", cwd=tmp_path).stdout == "Lisbon.\n"
    assert ferrule("chat", *flags, input="And then?\n", cwd=tmp_path).returncode == 0
    assert ferrule("sessions", "export", "trip", "-o", "trip.md", cwd=tmp_path).returncode == 0

    assert [one.text for one in store.session("trip").messages] == ["Where?", "Lisbon.", "And then?", "Porto."]
    assert "Porto." in (tmp_path / "trip.md").read_text()
    assert not (home() / "sessions.db").exists()


@pytest.mark.real_program
def test_doctor_names_the_database_or_its_fault(postgres_url, tmp_path):
    def report(url):
        return ferrule("doctor", env={"FERRULE_STORE": url}, cwd=tmp_path).stdout

    assert f"✓ sessions: {postgres_url}\n" in report(postgres_url.replace("admin@", "admin:hush@"))
    assert f"✗ sessions: The session store {postgres_url}x cannot be used" in report(f"{postgres_url}x")


def test_a_path_starts_from_the_file_and_a_key_turns_tls_on(tmp_path):
    save(home() / "config.yaml", "Store: kept.db\ntemporal: {address: 'a:1', Task-Queue: q, api_key: hush}")
    settings = load_settings(tmp_path)

    assert settings.store == str(home() / "kept.db")
    assert settings.temporal == TemporalSettings(address="a:1", task_queue="q", api_key="hush", tls=True)
    assert "hush" not in repr(settings)


def test_a_key_does_not_follow_to_another_address(tmp_path, monkeypatch):
    save(home() / "config.yaml", "temporal: {address: 'a:1', namespace: n, api_key: hush}")
    monkeypatch.setenv("FERRULE_TEMPORAL_ADDRESS", "b:2")

    assert load_settings(tmp_path).temporal == TemporalSettings(address="b:2", namespace="n")


def test_another_kind_of_url_is_refused_without_its_password(tmp_path, monkeypatch):
    monkeypatch.setenv("FERRULE_STORE", "mysql://ann:hush@127.0.0.1:1/db")

    with pytest.raises(ConfigError, match=r"FERRULE_STORE.*postgresql://") as caught:
        load_settings(tmp_path)
    assert "hush" not in str(caught.value)


def test_sqlite_cannot_be_fenced(tmp_path):
    with pytest.raises(ConfigError, match="FERRULE_STORE"):
        SqliteStore(tmp_path / "sessions.db").fenced("job", 1)
