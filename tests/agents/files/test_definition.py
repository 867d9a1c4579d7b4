import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ferrule import ConfigError
from ferrule.agents.files.definition import read_agent

CLEAN = "---\ndescription: Café\ntoolsets: [think, plan]\nmode: read_only\nmax_steps: 3\n---\nOne.\n\nTwo.\n"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "a.md").write_bytes(text.encode())
        return read_agent(tmp_path / "a.md")

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        "\n\n" + CLEAN.replace("---", "--- "),
        CLEAN.replace("[think, plan]", "think, plan"),
        CLEAN.replace("[think, plan]", "think plan"),
        CLEAN.replace("[think, plan]", "\n  - think\n  - plan"),
        CLEAN.replace("toolsets", "Toolsets").replace("read_only", "Read-Only").replace("max_steps", "maxSteps"),
        CLEAN.replace("max_steps: 3", "limits: {max_steps: 3}"),
    ],
)
def test_a_file_as_people_save_it_means_the_same(read, text):
    file = read(text)

    assert (file.name, file.description, file.instructions) == ("a", "Café", "One.\n\nTwo.")
    assert [entry.text() for entry in file.toolsets] == ["think", "plan"]
    assert (file.rules.mode, file.limits, file.warnings) == ("read_only", {"max_steps": 3}, ())


def test_a_description_may_hold_a_colon_and_variables_stay_text(read):
    assert read("---\ndescription: Use when: ${HOME} is full\n---\n").description == "Use when: ${HOME} is full"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Just a prompt.", "has no front matter"),
        ("---\nid: a\n", "never ends"),
        ("\n---\nid: a\nmode: yolo\n---\n", "line 4, mode: There is no mode"),
        ("---\nmax_steps: many\n---\n", "line 2, max_steps"),
        ("---\ntools: {shell: false}\n---\n", "line 2, tools: Give a list of names"),
        ("---\ntools: [a\n---\n", "not valid YAML"),
        ("---\ndescription: Use: it\n  deny: shell\n---\n", "line 3: This is not valid YAML"),
        ("---\ndescription: Use: it\n\x1b[1mdeny: shell\n---\n", "line 3: This holds a control character"),
    ],
)
def test_a_mistake_names_its_cause(read, text, cause):
    with pytest.raises(ConfigError, match=cause):
        read(text)


def test_a_slip_and_a_key_that_only_the_user_may_set_get_warnings(read):
    slip, forbidden = read("---\ntolsets: [web]\nallow: [shell]\ntier: community\n---\n").warnings

    assert "Did you mean toolsets?" in slip and "cannot set this" in forbidden


def test_another_programs_restriction_is_not_ignored_in_silence(read):
    (warning,) = read("---\npermission: {edit: deny}\n---\n").warnings

    assert warning.endswith("no effect. Did you mean deny?")


@pytest.mark.parametrize(
    ("lines", "description"),
    [
        ("description:\n  Use it: first,\n\n  then go.", "Use it: first, then go."),
        ('description: "Twice" is a way.', '"Twice" is a way.'),
        ("description: 'It's quoted.'", "It's quoted."),
        (
            'description: As in: <a>\nContext: x\nuser: "y"\n</a>\nuser: z',
            'As in: <a> Context: x user: "y" </a> user: z',
        ),
        ("description: Plain.\nargument-hint: [file] [size]", "Plain."),
    ],
)
def test_prose_that_is_no_yaml_is_text_and_the_other_keys_hold(read, lines, description):
    file = read(f"---\n{lines}\ndeny:\n- shell\n---\n")

    assert (file.description, file.rules.deny, file.warnings) == (description, ("shell",), ())


KEYS = st.sampled_from(["id", "description", "tools", "team", "mode", "model", "limits", "tool_search", "icon", "x"])


@settings(max_examples=80)
@given(st.lists(st.tuples(KEYS, st.text("ab1 :-,[]{}\"'|*&\n", max_size=8)), max_size=3))
def test_any_front_matter_is_read_or_refused_by_name(tmp_path_factory, pairs):
    path = tmp_path_factory.getbasetemp() / "any.md"
    path.write_text("---\n" + "".join(f"{key}: {value}\n" for key, value in pairs) + "---\nBody")
    try:
        assert read_agent(path).instructions.endswith("Body")
    except ConfigError as error:
        assert "any.md" in str(error)
