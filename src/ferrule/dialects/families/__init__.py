"""The built-in dialects, a file for each."""

from importlib import import_module

from ferrule.dialects.families import wrapped_json

# Forms are tried in this order, so those that need the least evidence come last.
_FAMILIES = (
    "hermes",
    "qwen3_coder",
    "minicpm5",
    "react",
    "structured_chat",
    "qwen_agent",
    "jarvis_yaml",
    "mistral",
    "deepseek_v3",
    "deepseek_v31",
    "kimi_k2",
    "kimi_k3",
    "dsml",
    "invoke_xml",
    "minimax_m2",
    "minimax_m3",
    "harmony",
    "gemma3",
    "gemma4",
    "solar",
    "chatglm3",
    "glm45",
    "llama3",
    "granite",
    "phi4",
    "seed_oss",
    "cohere",
    "apertus",
    "functionary",
    "muse",
    "inkling",
    "pythonic",
    "bare_json",
    "glm4",
)
ALL = [*(import_module(f"{__name__}.{family}").DIALECT for family in _FAMILIES), *wrapped_json.ALL]
