from pathlib import Path

import pytest

from ferrule import ConfigError
from ferrule.catalog.settings import load_settings
from ferrule.compat.chatchat.settings import get_tool_config, model_platforms
from ferrule.support.home import trust

SAMPLES = Path(__file__).parent / "plugins/chatchat"
MODELS = """\
DEFAULT_LLM_MODEL: glm4
HISTORY_LEN: 3
MODEL_PLATFORMS:
  - {platform_name: a, api_base_url: 'http://a/v1', llm_models: [glm4], embed_models: [bge]}
  - {platform_name: broken, llm_models: [lost]}
  - {platform_name: b, API_BASE_URL: 'http://b/v1', api_key: 123, llm_models: 'q1, q2', auto_detect_model: true}
"""


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("CHATCHAT_ROOT", str(tmp_path))
    monkeypatch.chdir(Path.home())
    return tmp_path


def test_tool_settings_are_read_as_they_are(root, monkeypatch):
    assert get_tool_config("split_bill") == get_tool_config() == {}
    monkeypatch.setenv("CHATCHAT_ROOT", str(SAMPLES))

    get_tool_config("split_bill").clear()

    assert get_tool_config("split_bill") == get_tool_config("Split_Bill") == {"use": False, "currency": "元"}
    assert get_tool_config() == {"split_bill": {"use": False, "currency": "元"}}
    assert get_tool_config("other") == {}


def test_an_edit_is_seen_at_once_and_a_broken_file_is_named(root):
    for number in (1, 2):
        (root / "tool_settings.yaml").write_text(f"a: {{b: {number}}}")
        assert get_tool_config("a") == {"b": number}

    (root / "tool_settings.yaml").write_text("a: {b")
    with pytest.raises(ConfigError, match=r"tool_settings\.yaml, line 1"):
        get_tool_config("a")
    assert "tool_settings.yaml, line 1" in load_settings().warnings[0]


def test_files_in_the_workspace_wait_for_trust(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tools := tmp_path / "tool_settings.yaml").write_text("a: {b: 1}")
    (models := tmp_path / "model_settings.yaml").write_text(MODELS)

    settings = load_settings()
    assert (settings.untrusted, settings.model, get_tool_config("a"), model_platforms()) == (
        (tools, models),
        None,
        {},
        [],
    )

    trust(tmp_path)
    settings = load_settings()
    assert (settings.untrusted, settings.files, get_tool_config("a")) == ((), (tools, models), {"b": 1})


def test_the_default_model_comes_with_its_platform(root, monkeypatch):
    (root / "model_settings.yaml").write_text(MODELS)

    settings = load_settings()

    assert (settings.model, settings.base_url, settings.api_key) == ("openai:glm4", "http://a/v1", "EMPTY")
    assert (list(settings.endpoints), settings.endpoints["q2"]) == (["glm4", "q1", "q2"], ("http://b/v1", "123"))
    assert "line 5, MODEL_PLATFORMS[1]: This platform has no api_base_url" in settings.warnings[0]
    first, _, last = model_platforms()
    assert (first["embed_models"], last["llm_models"], last["api_base_url"]) == (["bge"], ["q1", "q2"], "http://b/v1")
    monkeypatch.setenv("FERRULE_BASE_URL", "http://other")
    assert load_settings().api_key is None


def test_a_default_model_that_no_platform_lists(root):
    text = MODELS.replace("MODEL: glm4", "MODEL: glm-4")
    (root / "model_settings.yaml").write_text(text)
    assert load_settings().base_url == "http://b/v1"

    (root / "model_settings.yaml").write_text(text.replace("true", "false"))
    settings = load_settings()
    assert settings.model is None
    assert settings.warnings[-1].endswith("Did you mean glm4?")


def test_a_prompt_template_is_chosen_by_name(root, monkeypatch):
    monkeypatch.setenv("CHATCHAT_ROOT", str(SAMPLES))
    templates = load_settings().prompt_templates
    assert list(templates) == ["structured-chat-agent", "ChatGLM3", "qwen"]

    for name, text in templates.items():
        monkeypatch.setenv("FERRULE_PROMPT_TEMPLATE", name.lower())
        assert load_settings().model_settings == {"prompt_template": text}
    monkeypatch.setenv("FERRULE_PROMPT_TEMPLATE", "qwn")
    with pytest.raises(ConfigError, match="Did you mean qwen"):
        load_settings()


def test_a_template_in_two_parts_is_joined(root):
    (root / "prompt_settings.yaml").write_text(
        "action_model: {a: {HUMAN_MESSAGE: '{input}', SYSTEM_PROMPT: '{tools}'}}"
    )

    assert load_settings().prompt_templates == {"a": "{tools}\n{input}"}


def test_a_root_that_is_missing_is_pointed_out(root, monkeypatch):
    monkeypatch.setenv("CHATCHAT_ROOT", str(root / "gone"))

    assert "CHATCHAT_ROOT names" in load_settings().warnings[0]
