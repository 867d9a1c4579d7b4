"""Against a small authorization server that also guards an MCP server."""

import base64
import hashlib
import secrets
import sys
import time
from urllib.parse import parse_qsl, urlencode
from urllib.request import urlopen

import pytest
from mcp.server.mcpserver import MCPServer
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response

from ferrule import ToolError
from ferrule.sources.mcp import McpServer
from ferrule.sources.specs import McpSource
from tests.helpers import add, free_port
from tests.sources.mcp.peers import call, names, reason, serving


class Authority:
    def __init__(self):
        server = MCPServer("guarded")
        server.add_tool(add)
        self.app, self.root = server.streamable_http_app(), ""
        self.tokens, self.refresh_tokens, self.grants, self.authorization = set(), set(), [], {}

    async def __call__(self, scope, receive, send):
        response = await self.answer(Request(scope, receive)) if scope["type"] == "http" else None
        await (response or self.app)(scope, receive, send)

    async def answer(self, request):
        root = self.root
        match request.url.path:
            case "/mcp" if request.headers.get("authorization", "").removeprefix("Bearer ") in self.tokens:
                return None
            case "/mcp":
                return Response(None, 401, {"www-authenticate": f'Bearer resource_metadata="{root}/resource"'})
            case "/resource":
                return JSONResponse({"resource": f"{root}/mcp", "authorization_servers": [root]})
            case "/.well-known/oauth-authorization-server":
                places = {f"{name}_endpoint": f"{root}/{name}" for name in ("authorization", "token", "registration")}
                supported = {"response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"]}
                return JSONResponse({"issuer": root, **places, **supported})
            case "/registration":
                return JSONResponse(await request.json() | {"client_id": "registered"}, 201)
            case "/authorization":
                self.authorization = asked = dict(request.query_params)
                return RedirectResponse(f"{asked['redirect_uri']}?{urlencode({'code': 'c', 'state': asked['state']})}")
            case "/token":
                return self.issue(dict(parse_qsl((await request.body()).decode())), request.headers)
        return Response(status_code=404)

    def issue(self, form, headers):
        match form["grant_type"]:
            case "authorization_code":
                proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest())
                valid = proof.decode().rstrip("=") == self.authorization["code_challenge"]
            case "refresh_token":
                valid = form["refresh_token"] in self.refresh_tokens
            case _:
                basic = base64.b64decode(headers.get("authorization", "").removeprefix("Basic "))
                valid = form.get("client_secret") == "right-secret" or basic == b"robot:right-secret"
        if not valid:
            return JSONResponse({"error": "invalid_grant"}, 400)
        self.grants.append(form)
        self.tokens.add(token := secrets.token_hex())
        self.refresh_tokens.add(refresh := secrets.token_hex())
        return JSONResponse({"access_token": token, "refresh_token": refresh, "token_type": "Bearer"})


@pytest.fixture
def authority():
    authority = Authority()
    with serving(authority) as authority.root:
        yield authority


def browser(url):
    urlopen(url).close()


async def test_one_login_serves_later_runs_and_is_renewed(authority, tmp_path):
    server, folder = McpSource(url=f"{authority.root}/mcp"), tmp_path / "tokens"
    async with McpServer.from_source(server, token_dir=folder) as toolset:
        assert "ferrule doctor" in await reason(toolset)
    async with McpServer.from_source(server, token_dir=folder, open_url=browser) as toolset:
        assert await names(toolset) == ["add"]
    async with McpServer.from_source(server, token_dir=folder) as toolset:
        assert await names(toolset) == ["add"]
        authority.tokens.clear()
        assert await call(toolset, "add", {"a": 1, "b": 2}) == ("3", ())
        authority.tokens.clear()
        authority.refresh_tokens.clear()
        with pytest.raises(ToolError, match=r"add did not run.*ferrule doctor"):
            await call(toolset, "add", {"a": 1, "b": 2})
    assert [grant["grant_type"] for grant in authority.grants] == ["authorization_code", "refresh_token"]
    if sys.platform != "win32":
        assert {path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir())} == {0}


async def test_a_known_client_may_take_longer_to_log_in_than_the_server_to_start(authority):
    def slow_browser(url):
        time.sleep(1.6)
        browser(url)

    oauth = {"client_id": "mine", "scopes": "read write", "redirect_uri": f"http://127.0.0.1:{free_port()}/back"}
    server = McpSource(url=f"{authority.root}/mcp", oauth=oauth | {"issuer": authority.root}, startup_timeout=1.5)
    async with McpServer.from_source(server, open_url=slow_browser) as toolset:
        assert await names(toolset) == ["add"]
    asked = authority.authorization
    assert (asked["client_id"], asked["scope"], asked["redirect_uri"]) == ("mine", "read write", oauth["redirect_uri"])


async def test_a_client_id_is_enough_for_the_browser(authority):
    server = McpSource(url=f"{authority.root}/mcp", oauth={"client_id": "mine"})
    async with McpServer.from_source(server, open_url=browser) as toolset:
        assert await names(toolset) == ["add"]
    assert authority.authorization["client_id"] == "mine"


async def test_client_credentials_need_no_browser_but_a_named_issuer(authority):
    def robot(**oauth):
        return McpServer.from_source(McpSource(url=f"{authority.root}/mcp", oauth={"client_id": "robot", **oauth}))

    async with robot(client_secret="right-secret") as toolset:
        assert f"names {authority.root} as its issuer" in await reason(toolset)
    async with robot(client_secret="wrong-secret", issuer=authority.root) as toolset:
        assert "the login failed" in await reason(toolset)
    async with robot(client_secret="right-secret", issuer=authority.root, scopes=["read"]) as toolset:
        assert await names(toolset) == ["add"]
    assert [(grant["grant_type"], grant["scope"]) for grant in authority.grants] == [("client_credentials", "read")]
