"""What all the layers of settings come to."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ferrule.catalog.settings.cluster import TemporalSettings
from ferrule.catalog.settings.groups import GroupSpec
from ferrule.compat.jarvis.llms import Llm
from ferrule.models.providers import Provider
from ferrule.runtime.rules import NO_RULES, Rules
from ferrule.sources.specs import McpSource, OpenApiSource, ToolFolder
from ferrule.support.redaction import keys_in, provider_keys
from ferrule.support.yaml_file import fold
from ferrule.tools.toolset import Unavailable


@dataclass(frozen=True, kw_only=True)
class Settings:
    """docs/reference/settings.md describes each key. Whatever may hold a secret is left out of the repr."""

    workspace: Path
    files: tuple[Path, ...] = ()
    untrusted: tuple[Path, ...] = ()
    """Found in the workspace, and not loaded before `ferrule trust`."""
    warnings: tuple[str, ...] = ()
    idle: tuple[str, ...] = ()
    """Remarks on another system's keys that mean nothing here. They are no mistakes, so a run does not repeat them."""
    env: Mapping[str, str] = field(default_factory=dict, repr=False)

    model: str | None = None
    base_url: str | None = field(default=None, repr=False)
    api_key: str | None = field(default=None, repr=False)
    """It and `base_url` belong to `model`."""
    providers: Mapping[str, Provider | Unavailable] = field(default_factory=dict, repr=False)
    """Those that the files add or change, under their canonical names."""
    model_servers: Mapping[str, tuple[str | None, str | None]] = field(default_factory=dict, repr=False)
    """The URL and key for any other model of a provider."""
    jarvis_server: tuple[str, str] | None = field(default=None, repr=False)
    """The URL and key in Jarvis's `ENV`. That key is exported, but is for no other URL."""
    model_from_jarvis: bool = False
    """If so, `model` may name a platform that is built into Jarvis and does not exist here."""
    jarvis_models: Mapping[str, Llm] = field(default_factory=dict, repr=False)
    """Jarvis's models and groups by name. If `model` is from Jarvis, it is here too."""
    endpoints: Mapping[str, tuple[str, str | None]] = field(default_factory=dict, repr=False)
    """The URL and key of each of Chatchat's models."""
    instructions: str = field(default="", repr=False)
    model_settings: Mapping[str, Any] = field(default_factory=dict)
    prompt_templates: Mapping[str, str] = field(default_factory=dict, repr=False)
    limits: Mapping[str, Any] = field(default_factory=dict)

    store: str | None = field(default=None, repr=False)
    """PostgreSQL's URL, or the path of a SQLite file."""
    temporal: TemporalSettings = field(default_factory=TemporalSettings)

    rules: Rules = NO_RULES

    use_when: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    tools: Mapping[str, Mapping[str, Any]] = field(default_factory=dict, repr=False)
    toolsets: Mapping[str, GroupSpec] = field(default_factory=dict)
    tool_search: int = 30
    """The most tools that a model is offered whole. 0 is no limit."""
    tool_folders: tuple[ToolFolder, ...] = ()
    """Lowest precedence first, as are `model_folders`. They may not exist."""
    sync: bool = True
    model_folders: tuple[Path, ...] = ()
    agent_folders: tuple[Path, ...] = ()
    """The first to have a name wins, as among `skill_folders`. They may not exist; untrusted ones are left out."""
    skill_folders: tuple[Path, ...] = ()
    code_paths: tuple[Path, ...] = ()
    """Every file and folder, existing or not, that is loaded as code, prompts or settings, or would be once trusted."""
    mcp_servers: tuple[McpSource, ...] = ()
    openapi: tuple[OpenApiSource, ...] = ()
    unavailable: tuple[Unavailable, ...] = ()

    def __post_init__(self) -> None:
        providers = [one for one in self.providers.values() if isinstance(one, Provider)]
        servers = (*self.model_servers.values(), *self.endpoints.values())
        keys = [self.api_key, *(key for _, key in servers), *(one.api_key for one in providers)]
        keys += [os.environ.get(name) or self.env.get(name) for one in providers for name in one.key_variables]
        keys += [value.rpartition(" ")[2] for one in providers for value in keys_in(one.headers)]
        provider_keys.update(filter(None, keys))

    def section(self, toolset: str) -> dict[str, Any]:
        """A toolset's part of `tools`, however its name is spelled there."""
        sections = (section for name, section in self.tools.items() if fold(name) == fold(toolset))
        return {key: value for section in sections for key, value in section.items()}

    def export_env(self) -> None:
        """Put `env` into the environment, where plugins look for their keys. What is set there stays."""
        for name, value in self.env.items():
            os.environ.setdefault(name, value)
