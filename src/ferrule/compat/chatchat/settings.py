"""Langchain-Chatchat's settings files: in `$CHATCHAT_ROOT`, or in the workspace once that is trusted."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from ferrule.support.home import expand_user, is_trusted
from ferrule.support.places import CHATCHAT_FILES
from ferrule.support.yaml_file import Entry, Source, fold, parse, read, read_text, suggestion

_TOOLS, _MODELS, _PROMPTS = CHATCHAT_FILES
_MODEL_KEYS = ("DEFAULT_LLM_MODEL", "MODEL_PLATFORMS")
_PLATFORM_KEYS = (
    *("platform_name", "platform_type", "api_base_url", "api_key"),
    *("llm_models", "text2image_models", "auto_detect_model"),
)
_PROMPT_PARTS = ("SYSTEM_PROMPT", "HUMAN_MESSAGE")
_NO_KEY = "EMPTY"  # Chatchat's default. With no key at all, the one for OpenAI would be sent there.


@dataclass
class ChatchatSettings:
    files: list[Path] = field(default_factory=list)
    untrusted: list[Path] = field(default_factory=list)
    model: str | None = None
    """The default, which is one of `endpoints`."""
    endpoints: dict[str, tuple[str, str | None]] = field(default_factory=dict, repr=False)
    image_servers: dict[str, tuple[str, str | None]] = field(default_factory=dict, repr=False)
    templates: dict[str, str] = field(default_factory=dict)
    tools: dict[str, Any] = field(default_factory=dict, repr=False)
    """The sections of `tool_settings.yaml`."""


def load(variables: Mapping[str, str], workspace: Path, warnings: list[str]) -> ChatchatSettings:
    """A mistake is a warning, and costs only the file, platform or template that it is in."""
    root, needs_trust = _root(variables, workspace)
    found = [root / name for name in CHATCHAT_FILES if os.path.lexists(root / name)]
    if found and needs_trust and not is_trusted(workspace):
        return ChatchatSettings(untrusted=found)
    if not needs_trust and not os.path.lexists(root):
        warnings.append(f"CHATCHAT_ROOT names {root}, which does not exist. Correct it or unset it.")
    settings, source = ChatchatSettings(), Source("", root, warnings, foreign=True)
    for path in found:
        with source.forgiving():
            if (content := read(path, source)) is None:
                continue
            content.mapping()
            settings.files.append(path)
            if path.name == _MODELS:
                _read_models(content, settings)
            elif path.name == _PROMPTS:
                _read_templates(content, settings)
            else:
                settings.tools = content.plain() or {}
    return settings


def paths(variables: Mapping[str, str], workspace: Path) -> list[Path]:
    """The files that would be read, existing or not."""
    return [_root(variables, workspace)[0] / name for name in CHATCHAT_FILES]


def get_tool_config(name: str | None = None) -> dict[str, Any]:
    """One tool's section, or all. A broken file raises, so that a tool does not quietly run on its defaults."""
    sections = _current(_TOOLS)
    if name is None:
        return {key: section.plain() for key, section in sections.items()}
    section = sections.get(name, next((sections[key] for key in sections if fold(key) == fold(name)), None))
    return {} if section is None else {key: entry.plain() for key, entry in section.mapping().items()}


def model_platforms() -> list[dict[str, Any]]:
    """The entries of `MODEL_PLATFORMS`, as they are now."""
    listings = [entry for key, entry in _current(_MODELS).items() if fold(key) == fold("MODEL_PLATFORMS")]
    return [_plain_platform(platform) for listing in listings[-1:] for platform in listing.items() if platform]


def _plain_platform(platform: Entry) -> dict[str, Any]:
    fields, others = platform.sort(_PLATFORM_KEYS)
    plain = {key: entry.plain() for key, entry in (others | fields).items()}
    if "api_key" in fields:
        plain["api_key"] = fields["api_key"].text()
    if "llm_models" in fields and plain["llm_models"] != "auto":
        plain["llm_models"] = list(fields["llm_models"].texts())
    return plain


def _root(variables: Mapping[str, str], workspace: Path) -> tuple[Path, bool]:
    named = variables.get("CHATCHAT_ROOT", "").strip()
    return workspace / expand_user(named), not named


def _current(name: str) -> dict[str, Entry]:
    root, needs_trust = _root(os.environ, Path.cwd())
    if not os.path.lexists(root / name) or (needs_trust and not is_trusted(root)):
        return {}
    return _parsed(read_text(root / name) or "", root / name).mapping()


@lru_cache(maxsize=4)
def _parsed(text: str, path: Path) -> Entry:
    """Kept by text, since a file's time and size can miss a quick edit."""
    return parse(text, Source(str(path), path.parent, foreign=True))


def _known(entry: Entry, keys: tuple[str, ...]) -> dict[str, Entry]:
    found, unknown = entry.sort(keys)
    for name, other in unknown.items():
        if meant := suggestion(name, [key for key in keys if key not in found], 0.85):
            other.warn(f"This key is ignored. {meant}")
    return found


def _read_models(content: Entry, settings: ChatchatSettings) -> None:
    top = _known(content, _MODEL_KEYS)
    detecting = []
    for platform in filter(None, top["MODEL_PLATFORMS"].items() if "MODEL_PLATFORMS" in top else []):
        with content.source.forgiving():
            fields = _known(platform, _PLATFORM_KEYS)
            if not fields.get("api_base_url"):
                raise platform.fault("This platform has no api_base_url. Add one.")
            endpoint = fields["api_base_url"].text(), fields["api_key"].text() if fields.get("api_key") else _NO_KEY
            models = fields["llm_models"].texts() if "llm_models" in fields else ()
            settings.endpoints |= {model: endpoint for model in models if model != "auto"}
            if drawing := fields.get("text2image_models"):
                settings.image_servers |= dict.fromkeys(drawing.texts(), endpoint)
            if models == ("auto",) or ("auto_detect_model" in fields and fields["auto_detect_model"].flag()):
                detecting.append(endpoint)
    if default := top.get("DEFAULT_LLM_MODEL"):
        name = default.text()
        # Chatchat would ask such a platform for its models. If there is only one, the answer is known.
        if len(detecting) == 1:
            settings.endpoints.setdefault(name, detecting[0])
        if name not in settings.endpoints:
            remedy = suggestion(name, settings.endpoints) or "Add it to one."
            raise default.fault(f"No platform has this model in its llm_models. {remedy}")
        settings.model = name


def _read_templates(content: Entry, settings: ChatchatSettings) -> None:
    group = _known(content, ("action_model",)).get("action_model")
    for name, template in (group.mapping() if group else {}).items():
        with content.source.forgiving():
            if isinstance(template.value, dict):
                parts = template.fields(_PROMPT_PARTS)
                settings.templates[name] = "\n".join(parts[key].verbatim() for key in _PROMPT_PARTS if key in parts)
            elif template:
                settings.templates[name] = template.verbatim()
