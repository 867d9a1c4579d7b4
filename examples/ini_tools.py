"""A tool file. From the checkout, try:

scripts/ferrule run -t examples/ini_tools.py "Read the database section of examples/app.ini"
"""

import configparser

from ferrule import Context, ToolError, tool


@tool(
    read_only=True,
    examples=[
        ("Read the mail section of etc/tool.ini", {"path": "etc/tool.ini", "section": "mail"}),
        ("What is in section cache of site.ini?", {"path": "site.ini", "section": "cache"}),
    ],
)
def read_section(context: Context, path: str, section: str) -> str:
    """Read one section of an .ini file.

    Args:
        path: The file.
        section: The section's name, without brackets.
    """
    file = (context.workspace / path).resolve()
    if not file.is_relative_to(context.workspace.resolve()):
        raise ToolError(f"{path} is outside the workspace. Give a file inside it.")
    if not file.is_file():
        raise ToolError(f"There is no file {path}.")
    settings = configparser.ConfigParser(interpolation=None)
    settings.read(file, encoding="utf-8-sig")
    if section not in settings:
        raise ToolError(f"{path} has no section {section!r}. It has: {', '.join(settings.sections())}.")
    return ", ".join(f"{key} = {value}" for key, value in settings[section].items())
