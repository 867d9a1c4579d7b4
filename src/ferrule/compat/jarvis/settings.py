"""Jarvis's settings, old and new. A mistake there is a warning, and costs only the setting that it is in."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from ferrule.compat.jarvis.files import CONFIG, Files
from ferrule.compat.jarvis.llms import LLM_KEYS, Llm, read_llm
from ferrule.compat.jarvis.servers import SERVER_ALIASES, SERVER_KEYS, Servers, read_servers
from ferrule.support.home import expand_user
from ferrule.support.yaml_file import Entry, Source, fold, parse, suggestion, variable

_CHOICE = ("platform", "model", "llm_group")
_GROUP_KEYS = (*LLM_KEYS, "normal_llm", "env")


class JarvisSettings:
    """The files are read at once. `variables` are looked at only when asked, so they may still gain their `env`."""

    def __init__(self, variables: Mapping[str, str], workspace: Path, warnings: list[str]) -> None:
        self.env: dict[str, str] = {}
        self._variables = variables
        self._source = Source("", workspace, warnings, foreign=True)
        self.files = Files(self._source)
        self.files.add_plugins(self.data_dir() / "plugins")
        self._add_env(self.files.keys.get("env"))
        with self._source.forgiving():
            self._add_env(self._group().get("env"))
        if hooks := self.files.keys.get("before_tool_call_cb_dirs"):
            hooks.warn(
                "These callbacks do not run in ferrule, so they stop no call. Set `ask` or `deny` in its settings."
            )

    def data_dir(self) -> Path:
        with self._source.forgiving():
            if entry := self._variable("data_dir") or self.get("data_path"):
                return entry.path()
        return expand_user("~") / CONFIG.parent

    def paths(self) -> list[Path]:
        """Where its settings would be read, existing or not."""
        return [expand_user("~") / CONFIG, self.data_dir() / "mcp", self.data_dir() / "plugins", *self.files.found]

    def tool_dirs(self) -> Iterator[Path]:
        for listing in filter(None, [self.files.keys.get("tool_load_dirs"), self._variable("tool_load_dirs")]):
            for entry in listing.split():
                with self._source.forgiving():
                    yield self._expanded(entry).path()

    def central_repo(self) -> Entry | None:
        """A folder or a git URL. If Jarvis has a clone, that is used."""
        if not (entry := self.get("central_tool_repo")):
            return None
        entry, clone = self._expanded(entry), self.data_dir() / "central_tool_repo"
        return entry.literal(str(clone)) if clone.is_dir() and not entry.path().is_dir() else entry

    def confirms(self) -> bool:
        """Whether to ask before every call. A value that cannot be read asks."""
        with self._source.forgiving():
            entry = self.get("execute_tool_confirm")
            return entry.flag() if entry else False
        return True

    def denied(self) -> tuple[str, ...]:
        with self._source.forgiving():
            if wanted := self.get("tool_group"):
                group = self.files.known(self._named(wanted, "tool_groups"), ("use", "dont_use"))
                if use := group.get("use"):
                    use.warn("This does not limit the tools in ferrule. Name them with -t, or in a group of your own.")
                return group["dont_use"].texts() if "dont_use" in group else ()
        return ()

    def is_model_in_environment(self) -> bool:
        return any(map(self._variable, _CHOICE))

    def model(self) -> Llm | None:
        with self._source.forgiving():
            given = {key: entry for key in LLM_KEYS if (entry := self._variable(key))}
            chosen = self._llm_of(self._group())
            chosen |= {key: entry for key in LLM_KEYS if (entry := self.files.keys.get(key))}
            if "platform" in given and "platform" in chosen and given["platform"].text() != chosen["platform"].text():
                chosen = {}  # the rest is for the other platform
            chosen |= given
            if "platform" not in chosen and "model" in chosen and chosen["model"].key.endswith("JARVIS_MODEL"):
                raise chosen["model"].fault("This model has no platform. Set JARVIS_PLATFORM.")
            if chosen.keys() - {"max_input_token_count"}:
                return self._read_llm(chosen)
        return None

    def models(self) -> dict[str, Llm]:
        """Those in `llms` and `llm_groups`, by their names there."""
        found = {}
        for section in ("llm_groups", "llms"):
            with self._source.forgiving():
                for name, entry in self._members(section).items():
                    with self._source.forgiving():
                        if fields := self._llm_of(self.files.known(entry, _GROUP_KEYS)):
                            found[name] = self._read_llm(fields)
        return found

    def openai_server(self) -> tuple[str, str] | None:
        """The URL and the key in `ENV`, if it has both and the environment names no other URL."""
        url, key = (self.env.get(name, "").strip() for name in ("OPENAI_API_BASE", "OPENAI_API_KEY"))
        return (url, key) if url and key and self._variables.get("OPENAI_API_BASE", url).strip() == url else None

    def servers(self) -> Servers:
        entries: list[Entry] = []
        with self._source.forgiving():
            entries = self._structured("mcp").items()
        if not any(entries):
            for path in sorted((self.data_dir() / "mcp").glob("*.yaml")):
                with self._source.forgiving():
                    entries += content.items() if (content := self.files.read(path)) else []
        for entry in (one for one in entries if isinstance(one.value, dict)):
            for unknown in entry.sort(SERVER_KEYS, SERVER_ALIASES)[1].values():
                self.files.note_idle(unknown)
        return read_servers(entries)

    def idle(self) -> Iterator[str]:
        """Remarks on the keys that had no effect. Ask for the other settings first."""
        yield from self.files.idle()
        if not self.model() and (names := list(self.models())):
            yield f"No llm_group chooses one of Jarvis's models. Set it, or name one, as in -m {names[-1]}."

    def get(self, key: str) -> Entry | None:
        return self._variable(key) or self.files.keys.get(key)

    def _add_env(self, env: Entry | None) -> None:
        with self._source.forgiving():
            for name, entry in env.mapping().items() if env else ():
                with self._source.forgiving():
                    self.env |= replace(entry, key=entry.key.rpartition(".")[0], value={name: entry}).text_mapping()

    def _read_llm(self, fields: Mapping[str, Entry]) -> Llm:
        return read_llm(fields, self._platform_variables, self.files)

    @cached_property
    def _platform_variables(self) -> dict[str, Entry]:
        texts = {name: text for name, text in self._variables.items() if name.startswith(("OPENAI_", "ANTHROPIC_"))}
        if pair := self.openai_server():
            texts |= dict(zip(("OPENAI_API_BASE", "OPENAI_API_KEY"), pair, strict=True))
        return {name: variable(name, text, self._source) for name, text in texts.items() if text.strip()}

    def _group(self) -> dict[str, Entry]:
        wanted = self.get("llm_group")
        return self.files.known(self._named(wanted, "llm_groups"), _GROUP_KEYS) if wanted else {}

    def _llm_of(self, group: Mapping[str, Entry]) -> dict[str, Entry]:
        """A group names one of `llms`. In the first releases it held the keys itself."""
        if wanted := group.get("normal_llm"):
            group = self.files.known(self._named(wanted, "llms"), LLM_KEYS)
        return {key: group[key] for key in LLM_KEYS if group.get(key)}

    def _members(self, section: str) -> dict[str, Entry]:
        """Of a mapping, or of a list of them."""
        return {name: one for item in self._structured(section).items() for name, one in item.mapping().items()}

    def _named(self, wanted: Entry, section: str) -> Entry:
        members = self._members(section)
        for name in sorted(members, key=lambda name: name != wanted.text()):
            if fold(name) == fold(wanted.text()):
                return members[name]
        kind = "model" if section == "llms" else "group"
        wanted.warn(f"{section} has no such {kind}. {suggestion(wanted.text(), members) or 'Add it there.'}")
        return Entry(self._source)

    def _expanded(self, entry: Entry) -> Entry:
        """Jarvis expands variables in folders' names, and leaves one that is not set as it is."""
        pattern = r"\$(\w+)|\$\{(\w+)\}"
        return entry.literal(re.sub(pattern, lambda one: self._variables.get(one[1] or one[2], one[0]), entry.text()))

    def _structured(self, key: str) -> Entry:
        """A list or mapping, which a variable holds as JSON or YAML."""
        if entry := self._variable(key):
            return parse(entry.text(), replace(entry.source, name=f"The variable {entry.key}"))
        return self.files.keys.get(key, Entry(self._source))

    def _variable(self, key: str) -> Entry | None:
        name = f"JARVIS_{key.upper()}"
        text = (self._variables.get(name) or self.env.get(name, "")).strip()
        return variable(name, text, self._source) if text else None
