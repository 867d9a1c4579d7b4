"""Google's Vertex AI: Gemini and Claude, each in its own protocol."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote

from yarl import URL

from ferrule.errors import ConfigError
from ferrule.models.clouds.wires import CloudClaudeWire, CloudWire
from ferrule.models.gemini import GeminiWire
from ferrule.models.logins import CachedLogin, Credential, Login
from ferrule.models.providers import Provider, first_set
from ferrule.models.wire import Target, Wire
from ferrule.support.packages import how_to_install
from ferrule.support.redaction import describe
from ferrule.support.threads import in_thread

_KEPT_SECONDS = 60  # google-auth takes a token for expired over three minutes before it is
_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
_OF_THE_LOGIN = "/projects/-/"  # finding that project may block, so it is filled in with the token
_NO_PROJECT = "vertex needs a project. Set GOOGLE_CLOUD_PROJECT."


def located(provider: Provider, model: str) -> Provider:
    """With the protocol and the URL for this model."""
    if not provider.protocol_is_set:
        provider = replace(provider, protocol="anthropic" if "claude" in model.lower() else "gemini")

    def variable(of_claude: str, general: str) -> str:
        names = (of_claude, general) if provider.protocol == "anthropic" else (general,)
        return first_set(*names) or general

    def value(given: str, *names: str) -> str:
        return given or os.environ.get(variable(*names), "").strip()

    project = value(provider.project, "ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT")
    region = value(provider.region, "CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION").lower() or "global"
    if not re.fullmatch("[a-z0-9-]+", region):
        raise ConfigError(f"{region!r} is not a location of Vertex AI. Give global, or one such as us-east5.")
    if not re.fullmatch(r"(\w[\w.:-]*)?", project, re.ASCII):
        raise ConfigError(f"{project!r} is not the id of a Google Cloud project. Give its id, not its name.")
    wide = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}
    return replace(
        provider,
        base_url=provider.base_url or f"https://{wide.get(region, f'{region}-aiplatform')}.googleapis.com",
        url_variable=provider.url_variable and variable("ANTHROPIC_VERTEX_BASE_URL", provider.url_variable),
        project=project,
        region=region,
    )


@dataclass(frozen=True, repr=False)
class _Token(Credential):
    project: str
    billed_project: str | None

    def applied(self, method: str, url: URL, body: bytes | None, key_header: str) -> tuple[URL, dict[str, str]]:
        url = URL(str(url).replace(_OF_THE_LOGIN, f"/projects/{self.project}/", 1), encoded=True)
        billed = {"x-goog-user-project": self.billed_project} if self.billed_project else {}
        return url, {"authorization": f"Bearer {self.key}", **billed}


class _DefaultLogin(CachedLogin):
    """Google's application default credentials."""

    def __init__(self, project: str) -> None:
        super().__init__("The Google login", lambda was_refused: in_thread(lambda: self._token(was_refused)))
        self._project = project
        self._found: Any = None

    def _token(self, was_refused: bool) -> tuple[Credential, float]:
        try:
            import google.auth
            from google.auth.transport.requests import Request
        except ImportError:
            missing = how_to_install("ferrule[vertex]")
            raise ConfigError(f"vertex needs a key_command, or else google-auth. {missing}") from None
        try:
            send = Request()
            if was_refused or not self._found:
                self._found = google.auth.default([_SCOPE], send)
            credentials, project = self._found
            if not credentials.valid:
                credentials.refresh(send)
        except Exception as error:
            self._found = None  # the user may log in again
            remedy = "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS."
            raise ConfigError(f"Google's credentials cannot be used ({describe(error)}). {remedy}") from None
        if not (project := self._project or project):
            raise ConfigError(_NO_PROJECT)
        token = _Token(credentials.token, project, credentials.quota_project_id)
        token.hide(token.key)
        return token, _KEPT_SECONDS


def login(provider: Provider) -> Login:
    return _DefaultLogin(provider.project)


def _model_path(target: Target, publisher: str) -> str:
    """A name may also be `PUBLISHER/MODEL`, or a whole path such as that of a tuned model's endpoint."""
    provider, model = target.provider, quote(target.model, safe="/@:")
    if {".", ".."} & {*model.split("/")}:
        raise ConfigError(f"{target.model!r} is not the name of a model on Vertex AI.")
    if model.startswith("projects/"):
        return f"/{model}"
    if not (provider.project or isinstance(target.key, _DefaultLogin)):
        raise ConfigError(_NO_PROJECT)
    if not model.startswith(("publishers/", "endpoints/")):
        named, _, name = model.rpartition("/")
        model = f"publishers/{named or publisher}/models/{name}"
    return f"/projects/{provider.project or '-'}/locations/{provider.region}/{model}"


class _ClaudeWire(CloudClaudeWire):
    version = "vertex-2023-10-16"

    def address(self) -> tuple[str, str]:
        return self.root("/v1"), f"{_model_path(self.target, 'anthropic')}:streamRawPredict"


class _GeminiWire(CloudWire, GeminiWire):
    def address(self) -> tuple[str, str]:
        return self.root("/v1beta1"), f"{_model_path(self.target, 'google')}:streamGenerateContent?alt=sse"


def wire(provider: Provider) -> type[Wire] | None:
    wires: dict[str, type[Wire]] = {"anthropic": _ClaudeWire, "gemini": _GeminiWire}
    return wires.get(provider.protocol)
