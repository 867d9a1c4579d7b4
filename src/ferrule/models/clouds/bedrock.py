"""Amazon Bedrock: Claude in Anthropic's protocol, and the other models in OpenAI's."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote

from yarl import URL

from ferrule.errors import ConfigError
from ferrule.models.base import Request
from ferrule.models.chat_wire import ChatWire
from ferrule.models.clouds.event_stream import EventStreamFramer
from ferrule.models.clouds.wires import CloudClaudeWire, CloudWire
from ferrule.models.encoding import Json
from ferrule.models.logins import CachedLogin, Credential, Login
from ferrule.models.providers import Protocol, Provider, first_set
from ferrule.models.responses import ResponsesWire
from ferrule.models.wire import Wire
from ferrule.support.packages import how_to_install
from ferrule.support.redaction import describe
from ferrule.support.threads import in_thread

_KEPT_SECONDS = 60  # botocore renews credentials ten minutes before they expire
_REGION = re.compile(r"[a-z]+(?:-[a-z0-9]+)+-\d+")
_CLAUDE = re.compile("anthropic|claude|application-inference-profile", re.IGNORECASE)  # the last names no model
_MANTLE = "bedrock-mantle"


def located(provider: Provider, model: str) -> Provider:
    """With the protocol and the URL for this model."""
    is_mantle = provider.name == _MANTLE
    if not provider.protocol_is_set:
        other: Protocol = "responses" if is_mantle else "chat"
        provider = replace(provider, protocol="anthropic" if _CLAUDE.search(model) else other)
    if provider.url_variable:  # the vendors' SDKs have their own
        of_claude = "ANTHROPIC_BEDROCK_MANTLE_BASE_URL" if is_mantle else "ANTHROPIC_BEDROCK_BASE_URL"
        of_sdk = of_claude if provider.protocol == "anthropic" else "AWS_BEDROCK_BASE_URL"
        provider = replace(provider, url_variable=first_set(provider.url_variable, of_sdk) or provider.url_variable)
    if provider.base_url or not (region := _region(provider)):
        return provider
    domain = {"cn": "amazonaws.com.cn", "eusc": "amazonaws.eu"}.get(region.partition("-")[0], "amazonaws.com")
    host = f"{_MANTLE}.{region}.api.aws" if is_mantle else f"bedrock-runtime.{region}.{domain}"
    return replace(provider, base_url=f"https://{host}", region=region)


def _region(provider: Provider) -> str:
    region = provider.region or os.environ.get(first_set("AWS_REGION", "AWS_DEFAULT_REGION"), "").strip()
    if not region:
        with suppress(ImportError):
            region = _profile_region(provider)
    if region and not _REGION.fullmatch(region):
        raise ConfigError(f"{region!r} is not an AWS region. Give one such as us-east-1.")
    return region


def _profile_region(provider: Provider) -> str:
    from botocore.exceptions import BotoCoreError
    from botocore.session import Session

    try:
        return str(Session(profile=provider.profile or None).get_config_variable("region") or "")
    except BotoCoreError as error:
        raise ConfigError(f"The AWS settings cannot be used. {error}. Check the profile.") from None


@dataclass(frozen=True, repr=False)
class _Signer(Credential):
    secret: str
    token: str | None
    service: str
    region: str

    def applied(self, method: str, url: URL, body: bytes | None, key_header: str) -> tuple[URL, dict[str, str]]:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.credentials import ReadOnlyCredentials

        request = AWSRequest(method, str(url), data=body)
        SigV4Auth(ReadOnlyCredentials(self.key, self.secret, self.token), self.service, self.region).add_auth(request)
        return url, {name.lower(): value for name, value in request.headers.items()}


def login(provider: Provider) -> Login:
    """With whatever credentials the AWS command line would use."""
    remedy = "Set AWS_BEARER_TOKEN_BEDROCK, or log in with the AWS command line."
    if not (region := _region(provider)):
        raise ConfigError(f"{provider.name} needs a region. Set AWS_REGION.")
    found: Any = None

    def find(was_refused: bool) -> tuple[Credential, float]:
        nonlocal found
        try:
            from botocore.session import Session
        except ImportError:
            missing = how_to_install("ferrule[bedrock]")
            raise ConfigError(f"{provider.name} needs AWS_BEARER_TOKEN_BEDROCK, or else botocore. {missing}") from None
        try:
            if was_refused or not found:
                session = Session(profile=provider.profile or None)
                session.set_config_variable("region", region)
                found = session.get_credentials()
            now = found and found.get_frozen_credentials()
        except Exception as error:
            raise ConfigError(f"The AWS credentials cannot be used ({describe(error)}). {remedy}") from None
        if not now:
            raise ConfigError(f"{provider.name} found no AWS credentials. {remedy}")
        signer = _Signer(now.access_key, now.secret_key, now.token, service=provider.name, region=region)
        signer.hide(now.secret_key, now.token or "")
        return signer, _KEPT_SECONDS

    return CachedLogin("The AWS login", lambda was_refused: in_thread(lambda: find(was_refused)))


class _InvokeWire(CloudClaudeWire):
    version = "bedrock-2023-05-31"
    framer = EventStreamFramer

    def address(self) -> tuple[str, str]:
        return self.root(), f"/model/{quote(self.target.model, safe=':')}/invoke-with-response-stream"

    def write_body(self, request: Request) -> Json:
        body = super().write_body(request)
        del body["stream"]
        return body


class _MessagesWire(CloudClaudeWire):
    def address(self) -> tuple[str, str]:
        return self.root("/anthropic/v1"), "/messages"


class _ChatWire(CloudWire, ChatWire):
    def address(self) -> tuple[str, str]:
        return self.root("/openai/v1"), "/chat/completions"


class _ResponsesWire(CloudWire, ResponsesWire):
    def address(self) -> tuple[str, str]:
        return self.root("/openai/v1"), "/responses"


def wire(provider: Provider) -> type[Wire] | None:
    claude = _MessagesWire if provider.name == _MANTLE else _InvokeWire
    wires: dict[str, type[Wire]] = {"anthropic": claude, "chat": _ChatWire, "responses": _ResponsesWire}
    return wires.get(provider.protocol)
