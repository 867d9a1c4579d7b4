import datetime
import enum
import sqlite3
from collections import namedtuple
from dataclasses import dataclass
from decimal import Decimal
from pathlib import PurePosixPath

import numpy as np
import pytest
from pydantic import BaseModel

from ferrule import Agent, File


@dataclass
class Point:
    x: int


class Row(BaseModel):
    day: datetime.date


class Colour(enum.Enum):
    RED = "red"


async def returning(value):
    def give():
        return value

    return await Agent(tools=[give]).call_tool("give")


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("你好\n", "你好\n"),
        (None, "(no output)"),
        (False, "false"),
        (10**30, str(10**30)),
        ({"城市": [1.5, None], 2: {3}}, '{"城市": [1.5, null], "2": [3]}'),
        ([Point(1), Row(day="2026-01-02"), Colour.RED], '[{"x": 1}, {"day": "2026-01-02"}, "red"]'),
        (b"output\n", "output\n"),
        (namedtuple("Pair", "x y")(1, 2), '{"x": 1, "y": 2}'),
        pytest.param(10**5000, "1" + "0" * 5000, id="huge"),
        (np.arange(2), "[0, 1]"),
        (np.array(["2025-03-04", "NaT"], "datetime64[ns]"), '["2025-03-04T00:00:00.000000000", null]'),
        ([np.timedelta64(5, "ns"), np.timedelta64(5, "m")], '["5 nanoseconds", "0:05:00"]'),
        (np.array([(1, 0.1)], [("id", "i4"), ("share", "f4")]), '[{"id": 1, "share": 0.1}]'),
        (np.longdouble(1.5), "1.5"),
        (Decimal("1.10"), "1.10"),
        (PurePosixPath("a/b"), "a/b"),
        ((n for n in (1, 2)), "[1, 2]"),
    ],
)
async def test_results_become_text(value, text):
    result = await returning(value)

    assert (result.ok, result.text) == (True, text)


async def test_a_cursor_is_read_in_the_thread_that_made_it():
    def query():
        connection = sqlite3.connect(":memory:")
        connection.row_factory = sqlite3.Row
        yield from connection.execute("select 1 as n")
        connection.close()

    assert (await Agent(tools=[query]).call_tool("query")).text == '[{"n": 1}]'


async def test_files_travel_beside_the_text():
    chart = File(b"\x89PNG", "image/png", "chart.png")

    result = await returning(["Sales rose.", chart])

    assert result.text == "Sales rose.\n[chart.png: image/png, 4 bytes]"
    assert result.files == (chart,)


async def test_a_result_that_contains_itself_fails_the_call_only():
    loop = []
    loop.append(loop)

    assert "RecursionError" in (await returning(loop)).text
