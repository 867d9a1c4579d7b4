"""The clients, each a row of data: the flags, variables and extra files that point it at a gateway for one run.

No row replaces a client's home, so its own settings, sessions, logins and extensions stay where they are.
In any text, `$url`, `$key`, `$model`, `$context`, `$output` and `$folder` are filled in. A number that stands
alone stays a number, unless it is written `${context}`. `$key` never goes in an argument, which other users can read.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True, kw_only=True)
class Client:
    install: str
    prompt_tokens: int
    """About how long its first request is."""
    room: int = 4_000
    """The tokens that it needs beyond that, with those that it keeps free for a summary."""
    context: int = 32_768
    """A length that it works well with, for where ferrule sets the length or cannot learn it."""
    arguments: tuple[str, ...] = ()
    variables: Mapping[str, Any] = field(default_factory=dict)
    files: Mapping[str, Any] = field(default_factory=dict)
    """By their names in `$folder`. Here and in `variables`, what is no text is written as JSON."""
    extends: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Variables whose JSON, or whose file's, is laid over the user's own. With each, the files read if it is unset."""


_CODEX_SETTINGS = (
    "model=$model",
    "model_provider=ferrule",
    'model_providers.ferrule={name="ferrule", base_url="$url/v1", env_key="FERRULE_GATEWAY_KEY", wire_api="responses"}',
    "model_catalog_json=$folder/catalog.json",
    "model_context_window=$context",
    "web_search=disabled",  # it runs on OpenAI's servers
)
_CODEX_MODEL = {
    "slug": "$model",
    "display_name": "$model",
    "context_window": "$context",
    "base_instructions": (
        "You are a coding agent in the user's terminal. Use the tools to do what the user asks, and go on until it is "
        "done. Read a file before you change it, and change files with apply_patch. Follow any AGENTS.md. Do not undo "
        "changes that you did not make. Check your work where you can, and end with a short account of it."
    ),
    "apply_patch_tool_type": "freeform",
    "supports_search_tool": True,  # the rarer tools stay out of the prompt until the model looks for them
    "shell_type": "default",
    "truncation_policy": {"mode": "bytes", "limit": 10_000},
    "input_modalities": ["text", "image"],
    "visibility": "list",
    "supported_in_api": True,
    "priority": 0,
    "support_verbosity": False,
    "supported_reasoning_levels": [],
    "experimental_supported_tools": [],
}
_CLAUDE_VARIABLES = {
    "ANTHROPIC_BASE_URL": "$url",
    "ANTHROPIC_AUTH_TOKEN": "$key",
    "ANTHROPIC_MODEL": "$model",
    "ANTHROPIC_DEFAULT_OPUS_MODEL": "$model",
    "ANTHROPIC_DEFAULT_SONNET_MODEL": "$model",
    "ANTHROPIC_DEFAULT_HAIKU_MODEL": "$model",
    "CLAUDE_CODE_SUBAGENT_MODEL": "$model",
    "CLAUDE_CODE_MAX_CONTEXT_TOKENS": "${context}",
    "CLAUDE_CODE_MAX_OUTPUT_TOKENS": "${output}",
    "CLAUDE_CODE_ATTRIBUTION_HEADER": "0",  # it heads the prompt, and would spoil the server's cache when it changes
    "ANTHROPIC_API_KEY": "",
    "CLAUDE_CODE_USE_BEDROCK": "",
    "CLAUDE_CODE_USE_VERTEX": "",
    "CLAUDE_CODE_USE_FOUNDRY": "",
}
_OPENCODE_SETTINGS = {
    "model": "ferrule/$model",
    "small_model": "ferrule/$model",
    "agent": {"build": {"model": "ferrule/$model"}, "plan": {"model": "ferrule/$model"}},
    "provider": {
        "ferrule": {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": "$url/v1", "apiKey": "{env:FERRULE_GATEWAY_KEY}"},
            "models": {"$model": {"limit": {"context": "$context", "output": "$output"}}},
        }
    },
}
_PI_PROVIDER = {
    "baseUrl": "$url/v1",
    "apiKey": "$$FERRULE_GATEWAY_KEY",
    "api": "openai-completions",
    "models": [
        {
            "id": "$model",
            "name": "$model",
            "reasoning": False,
            "input": ["text", "image"],
            "cost": {"input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0},
            "contextWindow": "$context",
            "maxTokens": "$output",
        }
    ],
}
_AIDER_MODEL = "litellm_proxy/$model"  # under `openai/`, a project's .env would replace the address and the key

CLIENTS = {
    "codex": Client(
        install="npm install -g @openai/codex",
        prompt_tokens=2_500,
        arguments=tuple(word for setting in _CODEX_SETTINGS for word in ("-c", setting)),
        variables={"FERRULE_GATEWAY_KEY": "$key"},
        files={"catalog.json": {"models": [_CODEX_MODEL]}},
    ),
    "claude": Client(
        install="npm install -g @anthropic-ai/claude-code",
        prompt_tokens=25_000,
        context=65_536,
        arguments=("--settings", "$folder/settings.json"),  # `env` in the user's settings beats the environment
        variables=_CLAUDE_VARIABLES,
        files={"settings.json": {"env": _CLAUDE_VARIABLES}},
    ),
    "opencode": Client(
        install="npm install -g opencode-ai",
        prompt_tokens=8_000,
        variables={"FERRULE_GATEWAY_KEY": "$key", "OPENCODE_CONFIG_CONTENT": _OPENCODE_SETTINGS},
        extends={"OPENCODE_CONFIG_CONTENT": ()},
    ),
    "qwen": Client(
        install="npm install -g @qwen-code/qwen-code",
        prompt_tokens=21_000,
        room=37_000,
        context=65_536,
        arguments=("--auth-type", "openai", "--model", "$model"),
        variables={
            "OPENAI_BASE_URL": "$url/v1",
            "OPENAI_API_KEY": "$key",
            "QWEN_CODE_MAX_OUTPUT_TOKENS": "$output",
            "QWEN_CODE_SYSTEM_DEFAULTS_PATH": "$folder/defaults.json",
        },
        files={"defaults.json": {"model": {"generationConfig": {"contextWindowSize": "$context"}}}},
        extends={
            "QWEN_CODE_SYSTEM_DEFAULTS_PATH": (
                "/etc/qwen-code/system-defaults.json",
                "/Library/Application Support/QwenCode/system-defaults.json",
                r"C:\ProgramData\qwen-code\system-defaults.json",
            )
        },
    ),
    "pi": Client(
        install="npm install -g @earendil-works/pi-coding-agent",
        prompt_tokens=1_500,
        arguments=("--extension", "$folder/ferrule.js", "--provider", "ferrule", "--model", "$model"),
        variables={"FERRULE_GATEWAY_KEY": "$key", "FERRULE_PI_PROVIDER": _PI_PROVIDER},
        files={
            "ferrule.js": (
                'export default (pi) => pi.registerProvider("ferrule", JSON.parse(process.env.FERRULE_PI_PROVIDER));'
            )
        },
    ),
    "aider": Client(
        install="uv tool install --python 3.12 aider-chat",
        prompt_tokens=2_500,
        arguments=(
            *("--model", _AIDER_MODEL, "--weak-model", _AIDER_MODEL, "--editor-model", _AIDER_MODEL),
            *("--model-metadata-file", "$folder/models.json"),
        ),
        variables={"LITELLM_PROXY_API_BASE": "$url/v1", "LITELLM_PROXY_API_KEY": "$key"},
        files={
            "models.json": {
                _AIDER_MODEL: {
                    "litellm_provider": "litellm_proxy",
                    "mode": "chat",
                    "max_input_tokens": "$context",
                    "max_output_tokens": "$output",
                }
            }
        },
    ),
}
