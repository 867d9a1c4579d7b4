"""The web page: one document that holds its own script and style, and no data."""

from __future__ import annotations

import base64
import functools
import hashlib
from importlib.resources import files

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

# The scripts share one module's scope, and run in this order.
_SCRIPTS = (
    *("dom", "api", "address", "clock", "inline", "markdown", "files", "card", "diff", "approval", "elicitation"),
    *("changes", "lane", "transcript", "choice", "composer", "sessions", "scroll", "status", "chat", "form", "tools"),
    "main",
)
_STYLES = ("base", "layout", "chat", "changes", "tools")


async def show(_: Request) -> Response:
    return response(200)


def response(status: int) -> Response:
    """With 401 too the body is the page, which then logs in with the token of its link or asks for one."""
    document, policy = _built()
    headers = {
        "Content-Security-Policy": policy,
        "Cache-Control": "no-store",
        "Referrer-Policy": "no-referrer",
        "X-Content-Type-Options": "nosniff",
    }
    return HTMLResponse(document, status, headers | ({"WWW-Authenticate": "Bearer"} if status == 401 else {}))


@functools.cache
def _built() -> tuple[bytes, str]:
    script = "\n".join(_read(f"{name}.js") for name in _SCRIPTS)
    style = "\n".join(_read(f"{name}.css") for name in _STYLES)
    assets = f'<style>{style}</style>\n<script type="module">{script}</script>\n</head>'
    policy = (
        f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; img-src data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    )
    return _read("index.html").replace("</head>", assets).encode(), policy


def _read(name: str) -> str:
    return files("ferrule.server").joinpath("static", name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
