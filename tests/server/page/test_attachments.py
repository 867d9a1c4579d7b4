"""Files that are attached in the browser reach the tools."""

import io
import re

import openpyxl
import pytest
from playwright.async_api import expect

from ferrule import Context
from ferrule.testing import ScriptedModel, call
from tests.server.page.support import answered, say

pytestmark = pytest.mark.real_program


async def test_tools_get_tables_also_a_turn_later_and_a_refused_picture_costs_a_notice(page, visit):
    def total(context: Context) -> int:
        """Add up the first attachment."""
        return sum(map(int, context.attachments[0].data.split()))

    def read_workbook(request):
        return call("read_file", path=re.search(r"sales\.xlsx at (.*)", request.messages[0].text)[1])

    book, saved = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Oslo", 42])
    book.save(saved)
    model = ScriptedModel([call("total"), "Added.", read_workbook, "Read."])
    model.profile.file_types = ()
    await visit(model, tools=[total, "read_file"])
    files = {"big.csv": b"7\r\n" * 500_000, "sales.xlsx": saved.getvalue(), "dot.png": b"\x89PNG\r\n\x1a\n"}
    await page.locator("#picker").set_input_files([{"name": n, "mimeType": "", "buffer": b} for n, b in files.items()])
    await expect(page.locator("#attached li")).to_have_count(3)
    await say(page, "Total")
    await answered(page, "Added.")
    await page.reload()
    await expect(page.locator(".note")).to_contain_text(["dot.png"])
    await say(page, "And the workbook")
    await answered(page, "Read.")
    await expect(page.locator(".result")).to_contain_text(["3500000", "Oslo"])
