"""The keys of `config.yaml`, in the words of the reference. `ModelSettings` and `Limits` describe their own fields."""

MEANINGS = {
    "model": "The default model, such as `ollama:qwen3`, or a list of models to fall back through when one is down.",
    "base_url": "The URL of the model's server.",
    "api_key": "The API key for that server.",
    "providers": "Model providers to add or change, by name.",
    "instructions": "Your own system prompt, which replaces ferrule's advice on using tools.",
    "mode": "The permission mode: `read_only`, `auto` (the default) or `full`.",
    "allow": "The tools that run without asking for approval, as names or patterns.",
    "ask": "The tools that always ask for approval.",
    "deny": "The tools that never run.",
    "limits": "The limits of a run, by name.",
    "use_when": "Hints to add to the descriptions of tools. Under each tool's name, give a hint or a list of hints.",
    "tools": "The settings of each toolset, under its name. Your own toolsets can have settings too.",
    "toolsets": "Your own named groups of tools.",
    "tool_search": "The largest number of tools that are all shown to the model (30 by default), or `off`. "
    "With more tools, the model searches for the ones that it needs.",
    "tool_dirs": "More folders of tool files, as paths or git URLs.",
    "sync": "Whether the git repositories in `tool_dirs` are updated once a day. They are by default.",
    "mcpServers": "MCP servers, by name. They can also be in `mcp.json`.",
    "JARVIS_MCP": "MCP servers, as a list in Jarvis's format.",
    "openapi": "APIs that have an OpenAPI document, by name.",
    "store": "Where sessions are stored: the path of a SQLite file, or a `postgresql://` URL.",
    "temporal": "The connection to a cluster's Temporal server.",
    "env": "Environment variables for plugins and for `${NAME}`. A variable that is already set keeps its value.",
    "version": "The version of the file's format, which is 1. A file with a later version is refused.",
}
