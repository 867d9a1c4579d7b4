"""All routes, behind the guard."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

import ferrule.server.api as api
import ferrule.server.page as page
import ferrule.server.protocols.messages.routes as messages
from ferrule.errors import FerruleError
from ferrule.server.bodies import json_response
from ferrule.server.errors import body_of, response_to
from ferrule.server.gateway.routing import Gateway
from ferrule.server.guard import Guard
from ferrule.server.protocols.chat.routes import routes as chat_routes
from ferrule.server.protocols.messages.writer import error_body
from ferrule.server.protocols.responses.routes import routes as responses_routes
from ferrule.server.site import Site
from ferrule.support.redaction import remember


def create_app(
    site: Site, token: str, *, gateway_key: str = "", hosts: Iterable[str] = (), origins: Iterable[str] = ()
) -> Starlette:
    """`hosts` are names besides localhost that it answers to. Pages from `origins` may call it.

    With an empty `token`, only the gateway's models can be reached.
    """
    remember(token)
    remember(gateway_key)

    async def health(_: Request) -> Response:
        return json_response({"status": "draining"}, 503) if site.is_draining else json_response({"status": "ok"})

    gateway = Gateway(site)
    routes = [Route("/health", health), Route("/", page.show), *chat_routes(gateway), *api.routes(site)]
    routes += [*responses_routes(gateway), *messages.routes(gateway)]
    if token:  # the MCP SDK takes longer to import than all the rest
        from ferrule.server.mcp_route import McpRoute

        routes.append(Route("/mcp", mcp := McpRoute(site)))

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            stack.push_async_callback(site.aclose)
            if token:
                await stack.enter_async_context(mcp.running())
            yield

    app = Starlette(
        routes=routes,
        middleware=[Middleware(Guard, token, gateway_key, hosts, origins, _refusal)],
        exception_handlers={FerruleError: _refuse, HTTPException: _refuse},
        lifespan=lifespan,
    )
    app.router.redirect_slashes = False
    return app


async def _refuse(request: Request, error: Exception) -> Response:
    return _refusal(request.scope["path"], error)


def _refusal(path: str, error: BaseException) -> Response:
    return response_to(error, error_body if path.startswith(messages.PATH) else body_of)
