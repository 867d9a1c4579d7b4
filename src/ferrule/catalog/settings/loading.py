"""Find the layers of settings and lay them over each other. Nothing is written, started or contacted."""

from __future__ import annotations

import os
from collections import ChainMap
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from ferrule.catalog.settings.agent_folders import agent_folders
from ferrule.catalog.settings.cluster import merge_temporal
from ferrule.catalog.settings.folders import read_folders
from ferrule.catalog.settings.layer import Layer, environment_keys, file_keys, read_env, read_layer
from ferrule.catalog.settings.other_clients import read_project_servers, set_ups_in
from ferrule.catalog.settings.placeholders import editor_variables
from ferrule.catalog.settings.result import Settings
from ferrule.catalog.settings.servers import read_mcp_json
from ferrule.compat.chatchat import settings as chatchat_settings
from ferrule.compat.chatchat.builtin_settings import translate
from ferrule.compat.chatchat.settings import ChatchatSettings
from ferrule.compat.jarvis.llms import Llm
from ferrule.compat.jarvis.settings import JarvisSettings
from ferrule.models.providers import provider_of
from ferrule.runtime.rules import NO_RULES, Rules
from ferrule.sources.specs import McpSource, OpenApiSource, ToolFolder
from ferrule.support.home import AGENTS_FILE, PROJECT_FOLDER, home, is_trusted, trusts_other_clients
from ferrule.support.yaml_file import Entry, Source, fold, read
from ferrule.tools.toolset import Unavailable

T = TypeVar("T")
_REPLACED = ("instructions", "sync", "tool_search", "store")
_CREDENTIALS = ("apikey", "username", "password", "token")


def load_settings(workspace: Path | None = None) -> Settings:
    """A mistake in ferrule's own files or variables raises `ConfigError`. One in another system's is a warning."""
    workspace = (workspace or Path.cwd()).resolve()
    warnings: list[str] = []
    env: dict[str, str] = {}
    variables = ChainMap(os.environ, env, editor_variables(workspace, is_trusted=is_trusted(workspace)))
    source = Source("", workspace, warnings, variables=variables)
    roots, untrusted = _roots(workspace)
    if len(roots) == 1 and (project := _project_above(workspace)):
        warnings.append(f"The settings and rules of the project {project} apply only when you start ferrule there.")

    # Every `env` comes first, since any other value may use it.
    jarvis = JarvisSettings(variables, workspace, warnings)
    env |= jarvis.env
    files: list[Path] = []
    configs = {root: _config(root, source, files) for root in roots}
    for keys in configs.values():
        env.update(read_env(keys.get("env", Entry(source))))
    chatchat = chatchat_settings.load(variables, workspace, warnings)

    own = [_folder_layer(root, read_layer(keys, chatchat.templates), source, files) for root, keys in configs.items()]
    own.append(read_layer(environment_keys(variables, source), chatchat.templates))
    set_ups = set_ups_in(workspace)
    if set_ups and trusts_other_clients(workspace):  # they lie between the home and the project's own folder
        known = _over(layer.servers for layer in own)
        own.insert(1, Layer(servers=read_project_servers(workspace, source, known, files)))
    else:
        untrusted, set_ups = untrusted + set_ups, []
    data, llm, jarvis_models = jarvis.data_dir(), jarvis.model(), jarvis.models()
    model, jarvis_server = _model(own, llm, jarvis.is_model_in_environment(), chatchat), jarvis.openai_server()
    if llm and model.get("model_from_jarvis"):
        jarvis_models[llm.name] = llm
    if jarvis_server and variables["OPENAI_API_KEY"].strip() == jarvis_server[1]:
        env.setdefault("OPENAI_BASE_URL", jarvis_server[0])  # whoever finds the key there must find its URL too
    from_chatchat = Layer(tools=translate(chatchat.tools, chatchat.image_servers))
    merged = _merged([_jarvis_layer(jarvis, source), from_chatchat, *own])
    model_folders = (data / "platforms", data / "models", *(root / "models" for root in roots))
    folders = agent_folders(roots, workspace, variables, set_ups)
    guide = workspace / AGENTS_FILE
    untrusted += [guide] if os.path.lexists(guide) and not is_trusted(workspace) else []
    shared = (workspace / "agents", workspace / "skills")  # these may be packages too, so places.py looks inside
    code_paths = [
        *(home(), workspace / PROJECT_FOLDER, *files, *jarvis.paths(), *chatchat_settings.paths(variables, workspace)),
        *(folder.path for folder in merged["tool_folders"]),
        *(Path(api.document) for api in merged["openapi"] if "://" not in api.document),
        *(folder for folder in (*folders.agents, *folders.skills, *folders.untrusted) if folder not in shared),
        *(*model_folders, guide),
    ]
    return Settings(
        **merged,
        **model,
        model_servers=_model_servers(own, model, merged["providers"]),
        jarvis_server=jarvis_server,
        jarvis_models=jarvis_models,
        idle=tuple(jarvis.idle()),
        workspace=workspace,
        env=env,
        endpoints=chatchat.endpoints,
        prompt_templates=chatchat.templates,
        model_folders=model_folders,
        agent_folders=folders.agents,
        skill_folders=folders.skills,
        code_paths=tuple(dict.fromkeys(code_paths)),
        files=(*jarvis.files.found, *chatchat.files, *files),
        untrusted=(*untrusted, *jarvis.files.untrusted, *chatchat.untrusted, *folders.untrusted),
        warnings=tuple(dict.fromkeys(warnings)),
    )


def _roots(workspace: Path) -> tuple[list[Path], list[Path]]:
    """ferrule's folders that are read, and those that wait for trust."""
    own, project = home(), workspace / PROJECT_FOLDER
    if not os.path.isdir(project) or project.resolve() == own.resolve():  # noqa: PTH112 - never raises
        return [own], []
    waiting = [project] if any(project.glob("*")) else []  # an empty one may be a running sandbox's stand-in
    return ([own, project], []) if is_trusted(workspace) else ([own], waiting)


def _project_above(workspace: Path) -> Path | None:
    """One whose settings the user may believe to be in force here."""
    for folder in workspace.parents:
        config = folder / PROJECT_FOLDER / "config.yaml"
        if os.path.isfile(config) and config.parent.resolve() != home().resolve() and is_trusted(folder):  # noqa: PTH113 - never raises
            return folder
    return None


def _config(root: Path, source: Source, files: list[Path]) -> dict[str, Entry]:
    if (content := read(root / "config.yaml", source)) is None:
        if os.path.lexists(root / "config.yml"):
            source.warnings.append(f"{root / 'config.yml'} is not read. Rename it to config.yaml.")
        return {}
    files.append(root / "config.yaml")
    return file_keys(content)


def _folder_layer(root: Path, layer: Layer, source: Source, files: list[Path]) -> Layer:
    """Add what lies beside a `config.yaml` to its layer."""
    layer.folders.insert(0, ToolFolder(path=root / "tools"))
    if (content := read(root / "mcp.json", source)) is not None:
        files.append(root / "mcp.json")
        beside = read_mcp_json(content)
        for name in sorted(beside.keys() & layer.servers.keys()):
            content.warn(f"The server {name} is also in config.yaml, which wins. Keep one of the two.")
        layer.servers = beside | layer.servers
    return layer


def _jarvis_layer(jarvis: JarvisSettings, source: Source) -> Layer:
    folders = [ToolFolder(path=jarvis.data_dir() / "tools")]
    folders += (ToolFolder(path=path, listed=True) for path in jarvis.tool_dirs())
    with source.forgiving():
        folders += read_folders(repo) if (repo := jarvis.central_repo()) else []
    rules = {"ask": ("*",) if jarvis.confirms() else (), "deny": jarvis.denied()}
    return Layer(values=rules, folders=folders, servers=jarvis.servers())


def _section(layers: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """A toolset's settings. A key goes only to the URL that it was set with."""
    merged: dict[str, Any] = {}
    for layer in layers:
        if merged.get("url") and layer.get("url", merged["url"]) != merged["url"]:
            merged = {key: one for key, one in merged.items() if fold(key) not in _CREDENTIALS}
        merged |= layer
    return merged


def _merged(layers: list[Layer]) -> dict[str, Any]:
    values = _over(layer.values for layer in layers)
    sources = [*_over(layer.servers for layer in layers).values(), *_over(layer.apis for layer in layers).values()]
    folders: dict[tuple[Path, str], ToolFolder] = {}
    for folder in (folder for layer in layers for folder in layer.folders):
        place = Path(os.path.realpath(folder.path)), folder.subfolder
        earlier = folders.pop(place, folder)
        folders[place] = folder if folder.listed or not earlier.listed else earlier
    return {
        **{key: values[key] for key in _REPLACED if key in values},
        "rules": _rules(layers),
        "model_settings": _over(layer.model_settings for layer in layers),
        "temporal": merge_temporal(layer.temporal for layer in layers),
        "providers": _over(layer.providers for layer in layers),
        "limits": _over(layer.limits for layer in layers),
        "use_when": _over(layer.use_when for layer in layers),
        "tools": {
            name: _section(layer.tools.get(name, {}) for layer in layers)
            for name in _over(layer.tools for layer in layers)
        },
        "toolsets": _over(layer.toolsets for layer in layers),
        "tool_folders": tuple(folders.values()),
        "mcp_servers": tuple(source for source in sources if isinstance(source, McpSource)),
        "openapi": tuple(source for source in sources if isinstance(source, OpenApiSource)),
        "unavailable": tuple(source for source in sources if isinstance(source, Unavailable)),
    }


def _rules(layers: list[Layer]) -> Rules:
    """A higher layer can add a restriction, but cannot lift one by accident."""
    rules = NO_RULES
    for layer in layers:
        rules = layer.rules().over(rules, replaces_allow="allow" in layer.values)
    return rules


def _over(mappings: Iterable[Mapping[str, T]]) -> dict[str, T]:
    return {key: value for mapping in mappings for key, value in mapping.items()}


def _model_servers(
    own: list[Layer], model: Mapping[str, Any], added: Mapping[str, object]
) -> dict[str, tuple[str | None, str | None]]:
    """A layer's URL and key are for the provider of its model or of the nearest below it, and else for `openai`."""
    found: dict[str, tuple[str | None, str | None]] = {}
    provider = "openai"
    if model.get("model_from_jarvis") and model.get("base_url"):
        found[provider_of(model["model"], added) or provider] = model["base_url"], model.get("api_key")
    for values in (layer.values for layer in own):
        if name := values.get("model"):
            provider = provider_of(name, added) or "openai"
        if values.get("base_url") or values.get("api_key"):
            # A model that comes with a key of its own is not meant for a lower layer's server.
            below = None if name else found.get(provider, (None, None))[0]
            found[provider] = values.get("base_url") or below, values.get("api_key")
    return found


def _model(own: list[Layer], llm: Llm | None, is_in_environment: bool, chatchat: ChatchatSettings) -> dict[str, Any]:
    """A URL never comes from below the model, and a key never from below either, so it reaches only its own server."""
    chosen: dict[str, Any] = {}
    # Jarvis's variables are part of the environment, so they beat every file.
    for layer in own[-1:] if llm and is_in_environment else reversed(own):
        keys = ("model",) if "base_url" in chosen else ("model", "base_url", "api_key")
        chosen = {key: layer.values[key] for key in keys if layer.values.get(key)} | chosen
        if "model" in chosen:
            return chosen
    if llm and (is_in_environment or not (chosen or chatchat.model)):
        if "base_url" not in chosen:
            chosen = {"base_url": llm.url, "api_key": llm.key} | chosen
        return chosen | {"model": llm.name, "model_from_jarvis": True}
    if chatchat.model and not chosen:
        base_url, api_key = chatchat.endpoints[chatchat.model]
        return {"model": f"openai:{chatchat.model}", "base_url": base_url, "api_key": api_key}
    return chosen
