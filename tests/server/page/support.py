import asyncio

from playwright.async_api import expect

from ferrule import Context, tool


async def say(page, text):
    await page.locator("#prompt").fill(text)
    await page.keyboard.press("Enter")


async def answered(page, text):
    await expect(page.locator("#transcript > .prose").last).to_have_text(text)
    await expect(button(page, "Send")).to_be_visible()


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def requests_to(served):
    return served.site.host.default.model.requests


def gated_tool():
    gate = asyncio.Event()

    @tool(read_only=True)
    async def slow(context: Context) -> str:
        """Wait for the test."""
        context.progress("halfway", 0.5)
        await gate.wait()
        return "through"

    return slow, gate
