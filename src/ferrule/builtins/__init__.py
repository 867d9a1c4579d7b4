"""The toolsets that ship with ferrule. Each is imported only when it is used."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from ferrule.tools import Toolset
from ferrule.tools.toolset import BUILT_IN


@dataclass(frozen=True, slots=True)
class Surroundings:
    """What a built-in toolset is made from. Its workspace comes with each call."""

    settings: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """Its section of `tools` in the settings."""
    code_paths: Sequence[Path] = ()
    """Files and folders, existing or not, that ferrule would load as code, prompts or settings. It may grow."""
    skill_folders: tuple[Path, ...] = ()
    """Tools may read these without asking, wherever they are."""


class Shipped(NamedTuple):
    maker: str
    """`module:name` of a callable that turns `Surroundings` into the toolset, or raises `ConfigError`."""
    names: tuple[str, ...]
    """Its tools' names and aliases, so that one can be found without importing them all."""
    by_default: bool = False

    def make(self, surroundings: Surroundings) -> Toolset:
        module, _, name = self.maker.partition(":")
        toolset: Toolset = getattr(import_module(f"ferrule.builtins.{module}"), name)(surroundings)
        toolset.source = BUILT_IN
        return toolset


_FILE_TOOLS = ("read_file", "write_file", "edit_file", "list_files", "find_files", "search_files")
_OMICOS_FILE_TOOLS = tuple(f"file_manager__{verb}" for verb in ("read", "write", "edit", "list", "glob", "grep"))
_MEMORY_TOOLS = ("save_memory", "search_memory", "forget_memory", "memory__save", "memory__search", "memory__forget")

SHIPPED = {
    "calculate": Shipped("calculator:toolset", ("calculate",), by_default=True),
    "file_manager": Shipped("files:FileManager", _FILE_TOOLS + _OMICOS_FILE_TOOLS, by_default=True),
    "shell": Shipped("shell:Shell", ("shell", "shell_job"), by_default=True),
    "web": Shipped("web:Web", ("web_search", "web_fetch", "search_internet", "url_reader"), by_default=True),
    "python_interpreter": Shipped("python:PythonInterpreter", ("run_python_code", "python")),
    "plan": Shipped("plan:Plan", ("update_plan",)),
    "think": Shipped("think:Think", ("think",)),
    "code_mode": Shipped("code_mode:CodeMode", ("run_script",)),
    "memory": Shipped("memory:Memory", _MEMORY_TOOLS),
    "knowledge": Shipped("knowledge:Knowledge", ("search_local_knowledgebase",)),
    "sql": Shipped("sql:Sql", ("sql_schema", "sql_query", "text2sql")),
    "prometheus": Shipped("prometheus:Prometheus", ("prometheus_metrics", "prometheus_query", "text2promql")),
    "research": Shipped("research:Research", ("arxiv", "wikipedia_search", "wolfram", "search_youtube")),
    "places": Shipped("places:Places", ("weather_check", "amap_poi_search", "amap_weather")),
    "media": Shipped("media:Media", ("text2images", "image_qa", "audio_qa", "vqa_processor", "aqa_processor")),
    "bio_struct": Shipped("bio:BioStruct", ("alphafold_fetch", "seq_blast")),
}
