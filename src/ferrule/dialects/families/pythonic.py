"""Llama 3.2 1B and 3B, Llama 4, ToolACE, LFM2, OLMo 3: a list of Python calls."""

from ferrule.dialects.bodies import python
from ferrule.dialects.bodies.writing import envelope, json_list, keywords
from ferrule.dialects.dialect import Dialect, Form, Writing

DIALECT = Dialect(
    name="pythonic",
    wrappers=("<|python_start|>", "<|tool_call_start|>"),
    closers=("<|python_end|>", "<|tool_call_end|>"),
    forms=(Form(python.HEAD, python.read_calls, shared=True),),
    ends=("<|eot|>", "<|eom|>"),
    results=("<|header_start|>", "<|tool_response_start|>"),
    models=r"llama-?(?:3\.2|4)|toolace|lfm-?2|olmo-?3|gemma-?3",
    writing=Writing(
        prompt="You can call these functions:\n{tools}\n\n"
        'To call them, reply with only a list such as [function_name(argument="value", count=2)], '
        "with literal values, and wait for the results. Otherwise answer in plain text.",
        tools=json_list,
        call=lambda name, arguments: f"[{name}({keywords(arguments)})]",
        json_call=envelope,
    ),
)
