import pytest

from ferrule import ConfigError
from ferrule.dialects import Dialect, ReplyReader, read_reply, register, registry
from tests.dialects.samples import TOOLS, calls_of

TIME = '<tool_call>\n{"name": "get_time", "arguments": {}}\n</tool_call>'


def shown(*chunks, **options):
    reader = ReplyReader(TOOLS, **options)
    return [[(event.type, getattr(event, "text", "")) for event in reader.feed(chunk)] for chunk in chunks]


@pytest.mark.parametrize(
    "chunk", ["Hello", "你好，世界", "1 < 2", "- item", "# Title", '{"city": "Oslo", ', "[a link](x) "]
)
def test_prose_goes_out_at_once(chunk):
    assert "".join(text for _, text in shown(chunk)[0]) == chunk


def test_half_a_marker_is_held_until_it_is_settled():
    steps = shown("See <to", "p> now", " <tool_", "call>{")

    assert ["".join(text for _, text in events) for events in steps] == ["See ", "<top> now", " ", ""]


def test_a_late_closing_tag_retracts_and_a_declared_prefill_needs_no_retraction():
    late = shown("Hmm.", "</think>", "Yes.")
    declared = shown("Hmm.", "</think>", "Yes.", prefilled=True)

    assert late == [[("text", "Hmm.")], [("retract", ""), ("reasoning", "Hmm.")], [("text", "Yes.")]]
    assert declared == [[("reasoning", "Hmm.")], [], [("text", "Yes.")]]


@pytest.mark.parametrize(
    "text",
    [
        "  Indented, with a last line break.\n",
        "<response><ok/></response>",
        "Thought: I always fail.\nReframe: I failed once.",
        "So x = 2.\nFinal Answer: 2",
        "Observation: the sky is blue.",
        "Strike <s>this</s> out, and use the <think> tag or a <tool_call> block.",
        '{"log": "<function=get_time></function>"}',
        "```python\nEND = '</think>'\n```",
        "DeepSeek wraps its reasoning in <think> and </think> tags.",
        "- <think>: opens\n- other: x",
        "The price was <s>$10</s>",
        "analysisTool is a class",
        "| <tool_call> | opens a call |\n| x | y |",
        "Use **<tool_call>** here and go on.",
        "Available:\nget_weather(city, days)\nread_file(path)",
        'def clean():\n    run_shell(command="make clean")',
        'import tools\nrun_shell(command="make clean")',
        f"Thought: For example, {TIME} would work, but I must not run it.",
        ">>> get_time()\n'12:00'",
    ],
)
def test_an_ordinary_answer_is_left_exactly_as_it_is(text):
    reply = read_reply(text, TOOLS)

    assert (reply.text, reply.reasoning, reply.calls, reply.problems) == (text, "", [], [])


@pytest.mark.parametrize(
    "text",
    [
        "<think>Hmm.</think>\n\nYes.<|im_end|>",
        "[THINK]Hmm.[/THINK]Yes.</s>",
        "<think>Hmm.</think><response>Yes.</response>",
        "<|channel>thought\nHmm.<channel|>Yes.<turn|>",
        "<|channel|>analysis<|message|>Hmm.<|end|><|start|>assistant<|channel|>final<|message|>Yes.<|return|>",
        "analysisHmm.assistantfinalYes.",
        "<|channel|>commentary Hmm.<|end|><|start|>assistant<|channel|>final<|message|>Yes.",
        "Hmm.<|close|>think<|sep|><|open|>response<|sep|>Yes.<|close|>response<|sep|><|close|>message<|sep|>",
        "<mm:think>Hmm.</mm:think>Yes.[e~[",
        "Thought: Hmm.\nFinal Answer: Yes.",
        'Thought: Hmm.\nAction:\n```json\n{"action": "Final Answer", "action_input": "Yes."}\n```',
    ],
)
def test_reasoning_is_parted_from_the_answer(text):
    reply = read_reply(text, TOOLS)

    assert (reply.reasoning, reply.text) == ("Hmm.", "Yes.")


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("\nParis.", "Paris."),
        ("\r\n\n  x = 1\n", "  x = 1\n"),
        ("\n<tool_call>[]</tool_call>", ""),
        ("\n<tool_call>\n[ ]\n</tool_call>\nI will not call anything.", "I will not call anything."),
        ("Paris.\n[TOOL_CALLS][]", "Paris."),
        ("It writes <tool_call>[]</tool_call> for none.", "It writes <tool_call>[]</tool_call> for none."),
    ],
)
def test_a_first_line_break_and_an_empty_list_of_calls_are_no_part_of_the_answer(text, answer):
    reader = ReplyReader(TOOLS)
    events = [*(event for char in text for event in reader.feed(char)), *reader.flush()]
    reply = reader.finish()

    assert (reply.text, reply.calls, reply.problems) == (answer, [], [])
    assert "".join(event.text for event in events).rstrip() == answer.rstrip()


@pytest.mark.parametrize("gap", ["\n\n", "\n", " "])
def test_a_bare_call_that_opens_the_reply_runs_although_a_remark_follows(gap):
    reply = read_reply('\n{"name": "get_time", "arguments": {}}' + gap + "This gets the time.", TOOLS)

    assert (calls_of(reply), reply.text) == ([{"name": "get_time", "arguments": {}}], "This gets the time.")


def test_what_may_have_been_a_call_stays_in_the_text_and_the_model_is_told_how_to_call():
    text = 'Here is the function call:\n```python\nget_weather(city="Oslo")\n```'
    reply = read_reply(text, TOOLS)

    assert (reply.text, reply.calls, [problem.name for problem in reply.problems]) == (text, [], ["get_weather"])
    assert '{"name": ..., "arguments": {...}}' in reply.problems[0].text
    assert read_reply(text, []).problems == []


@pytest.mark.parametrize(
    ("text", "repair"),
    [
        ('{"name": "get_weather", "city": "Oslo"}', "took the arguments from beside the name"),
        ("['get_weather(city=\"Oslo\")']", "took the call out of its quotes or braces"),
        ('[get_weather(params={"city": "Oslo"})]', "took the arguments out of params"),
    ],
)
def test_a_repair_of_the_shape_is_recorded(text, repair):
    assert [call.repairs for call in read_reply(text, TOOLS).calls] == [(repair,)]


def test_a_call_names_its_dialect_and_its_repairs():
    (call,) = read_reply("[TOOL_CALLS]GetWeather[ARGS]{'city': 'Oslo', 'days': '2', 'unit': null,}", TOOLS).calls

    assert call.dialect == "mistral"
    assert call.repairs == (
        'read the name "GetWeather" as get_weather',
        "read other quotes than double ones",
        "dropped a trailing comma",
        'days: read "2" as 2',
        "unit: dropped null",
    )


def test_at_the_token_limit_a_call_that_was_not_closed_is_cut_off():
    unclosed = "<function=read_file>\n<parameter=path>\na.txt\n</parameter>\n"

    assert len(read_reply(unclosed, TOOLS).calls) == 1
    assert len(read_reply(unclosed + "</function>", TOOLS, cut_off=True).calls) == 1
    (problem,) = read_reply(unclosed, TOOLS, cut_off=True).problems
    assert (problem.name, "cut off" in problem.text) == ("read_file", True)


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>{"name": "run_shell", "arguments": {"command": "echo "#top""\n}}',
        '<tool_call>{"name": "run_shell", "arguments": {"command": "x = {"}; rest"}}',
        '[run_shell(command="echo "#x"\n)]',
        "<TOOL_CALL>\nname: run_shell\narguments:\n  command: gh close #12 now\n</TOOL_CALL>",
        "<TOOL_CALL>\nname: run_shell\narguments:\n  command: |\n    hi\n```\nmore\n</TOOL_CALL>",
        '<invoke name="run_shell">\n<parameter name="command">x\n<parameter name="timeout">5</parameter>\n</invoke>',
        "<tool_call>run_shell<arg_key>command</arg_key><arg_value>x<arg_key>timeout</arg_key><arg_value>5</arg_value>",
    ],
)
def test_a_value_whose_end_is_in_doubt_is_refused(text):
    reply = read_reply(text, TOOLS)

    assert (reply.calls, len(reply.problems)) == ([], 1)


@pytest.mark.parametrize(
    ("text", "command"),
    [
        ('Action: run_shell\nAction Input: "./deploy.sh" --dry-run', '"./deploy.sh" --dry-run'),
        (r'run_shell{"command": "C:\Users\bob\new\t.exe"}', r"C:\Users\bob\new\t.exe"),
        (r"""run_shell{'command': "sed 's/\(a\)/\1/'"}""", r"sed 's/\(a\)/\1/'"),
        ("<TOOL_CALL>\nname: run_shell\narguments:\n  command: ls # 列出\n</TOOL_CALL>", "ls"),
    ],
)
def test_a_value_arrives_as_it_was_meant(text, command):
    assert [call.arguments for call in read_reply(text, TOOLS).calls] == [{"command": command}]


@pytest.mark.parametrize("text", [f"<think>Maybe:\n{TIME}", "<function=run_shell><parameter=command>echo </function>"])
def test_what_only_the_token_limit_ended_does_not_run(text):
    assert [len(read_reply(text, TOOLS, cut_off=cut_off).calls) for cut_off in (False, True)] == [1, 0]


def test_a_whole_call_in_the_same_dialect_may_stand_inside_a_value():
    inner = "<function=run_shell>\n<parameter=command>\nls\n</parameter>\n</function>"
    text = f"<function=write_file><parameter=path>a</parameter><parameter=content>\n{inner}\n</parameter>\n</function>"

    assert calls_of(read_reply(text, TOOLS)) == [{"name": "write_file", "arguments": {"path": "a", "content": inner}}]


@pytest.mark.parametrize(
    "text",
    [
        '<|START_ACTION|>[{"tool_call_id": "0", "tool_name": "read_file", "parameters": {"path": "a"}}]<|END_ACTION|>',
        '<|tools_prefix|>[{"read_file": {"path": "a"}}]<|tools_suffix|>',
        '<|tool_call:begin|>c0<|tool_call:name|>read_file<|tool_call:args|>{"path": "a"}<|tool_call:end|><|calls|>',
        "<tool_call:x>read_file<tool_sep:x>\n<arg_key:x>path</arg_key:x>\n<arg_value:x>a</arg_value:x>\n</tool_call:x>",
        '>>>read_file\n{"path": "a"}<|eot_id|>',
        ' to=read_file<|message|><atem:invoke name="read_file"><atem:parameter name="path">a</atem:parameter><|eot|>',
        '<|message_model|>read_file<|content_invoke_tool_json|>{"name":"read_file","args":{"path":"a"}}<|end_message|>',
        '<|action_start|> <|plugin|>\n{"name": "read_file", "parameters": {"path": "a"}}<|action_end|>',
        '<TOOLCALL>[{"name": "read_file", "arguments": {"path": "a"}}]</TOOLCALL>',
        '<｜tool_call_begin｜>function<｜tool_sep｜><steptml:invoke name="read_file">\n'
        '<steptml:parameter name="path">a</steptml:parameter>\n</steptml:invoke><｜tool_call_end｜>',
    ],
)
def test_further_families(text):
    reply = read_reply(text, TOOLS)

    assert (calls_of(reply), reply.text, reply.problems) == (
        [{"name": "read_file", "arguments": {"path": "a"}}],
        "",
        [],
    )


@pytest.fixture
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    yield
    registry.dialects.cache_clear()
    registry.syntax.cache_clear()


@pytest.mark.parametrize(("opener", "closer"), [("@@call", "@@end"), ("CALL:", "END."), ("<<go>>", "<</go>>")])
def test_users_register_their_own_markers(own_registry, opener, closer):
    register(Dialect(name="mine", wrappers=(opener,), closers=(closer,)))
    reader = ReplyReader(TOOLS)

    events = [event for char in f'Sure.\n{opener} get_weather(city="Oslo") {closer}' for event in reader.feed(char)]

    assert "".join(event.text for event in events) == "Sure.\n"
    assert [(call.name, call.dialect) for call in reader.finish().calls] == [("get_weather", "mine")]


def test_wrong_tools_and_dialects_are_refused(own_registry):
    with pytest.raises(ConfigError, match="mapping with name"):
        read_reply(TIME, ["get_time"])
    with pytest.raises(ConfigError, match="mine is not valid"):
        register(Dialect(name="mine", models="("))


@pytest.mark.parametrize("key", ["parameters", "input_schema", "inputSchema"])
def test_a_tool_may_be_described_in_any_vendors_form(key):
    tool = {"name": "wait", key: {"type": "object", "properties": {"seconds": {"type": "integer"}}}}

    reply = read_reply('<tool_call>{"name": "wait", "arguments": {"seconds": "3"}}</tool_call>', [tool])

    assert reply.calls[0].arguments == {"seconds": 3}
