import shutil

import pytest
from playwright.async_api import async_playwright, expect

from ferrule import Agent
from ferrule.testing import ScriptedModel
from tests.helpers import unavailable

QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]
expect.set_options(timeout=15_000)


@pytest.fixture
async def page(serve):
    """It fails the test at any script error or breach of the content policy."""
    program = shutil.which("chromium") or shutil.which("chromium-browser") or unavailable("chromium is not on PATH")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program, args=QUIET)
        page, faults = await (await browser.new_context()).new_page(), []
        page.context.set_default_timeout(15_000)
        page.context.on("weberror", lambda fault: faults.append(fault.error))
        await page.context.expose_function("breach", lambda what: faults.append(what))
        await page.context.add_init_script(
            "addEventListener('securitypolicyviolation', e => breach(e.violatedDirective))"
        )
        yield page
        await browser.close()
    assert faults == []


@pytest.fixture
def visit(page, serve):
    async def start(script, **options):
        served = await serve(Agent(ScriptedModel(script) if isinstance(script, list) else script, **options))
        await page.goto(f"{served.url}/#token={served.token}")
        await expect(page.locator("#prompt")).to_be_focused()
        return served

    return start
