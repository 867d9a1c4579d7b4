"""Compare loading a folder of 200 tool files with merely importing them and making their schemas."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

FILES, ROUNDS, MOST = 200, 9, 1.5
TOOL = '''
def search_{n}(query: str, limit: int = {n}, exact: bool = False) -> str:
    """Search one collection of records.

    Args:
        query: The words to look for.
        limit: The most records to return.
    """
    return query
'''
# Each is timed in a new process, after ferrule itself has been imported.
START = """import sys, time, importlib, ferrule, ferrule.catalog.library
from ferrule import Agent, tool
t = time.perf_counter()
"""
END = f"\nassert len(tools) == {FILES}\nprint(time.perf_counter() - t)"
PROGRAMS = {
    "importing": "sys.path.append(sys.argv[1])\n"
    f"tools = [ferrule.tool(getattr(importlib.import_module(f'f{{n}}'), f'search_{{n}}')) for n in range({FILES})]",
    "ferrule": "import asyncio\ntools = asyncio.run(ferrule.Agent(tools=[sys.argv[1]]).list_tools())",
}


def main() -> bool:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    seconds: dict[str, list[float]] = {name: [] for name in PROGRAMS}
    with tempfile.TemporaryDirectory() as folder:
        for n in range(FILES):
            Path(folder, f"f{n}.py").write_text(TOOL.format(n=n))
        for _ in range(ROUNDS):  # from the second round on, plain imports have their cached bytecode
            for name, program in PROGRAMS.items():
                seconds[name].append(
                    float(subprocess.check_output([sys.executable, "-c", START + program + END, folder]))
                )
    plain, ours = (min(times) for times in seconds.values())
    print(f"importing: {plain * 1000:.0f} ms; ferrule: {ours * 1000:.0f} ms; ratio {ours / plain:.2f}")
    return ours / plain > MOST


if __name__ == "__main__":
    sys.exit(int(main()))
