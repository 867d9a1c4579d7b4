"""What counts as a key. The samples are put together here, so that no scanner takes this file for a leak."""

import base64
import logging
import random
from urllib.parse import quote

import pytest

from ferrule.sources.specs import McpSource, OpenApiSource
from ferrule.support import redaction
from ferrule.support.redaction import holds_known, redact, remember, without_known

RANDOM = "q7Zr2LmX9vKd4TbN8sWc1HyJ6gPf3EaU5oRi"
LINE = base64.b64encode(random.Random(1).randbytes(48)).decode()
BEGIN, END = (f"-----{word} RSA PRIVATE KEY-----" for word in ("BEGIN", "END"))
KEYS = {
    "openai": ("KEPT.", f"sk-proj-{RANDOM}_{RANDOM}"),
    "github": ("密钥KEPT是", f"ghp_{RANDOM}"),
    "after an escape": (r'"a\nKEPT\n"', f"glpat-{RANDOM[:20]}"),
    "in colour": ("\x1b[32mKEPT\x1b[0m", f"hf_{RANDOM}"),
    "in a diff": ("\n-KEPT\n", f"xoxb-1234567890-{RANDOM}"),
    "in an encoded URL": ("next=a%3DKEPT&b", f"AIza{RANDOM[:35]}"),
    "aws id": ("Credential=KEPT/2026", "AKIA" + RANDOM[:16].upper()),
    "aws secret": ("aws_secret_access_key = KEPT\n", f"{RANDOM}/a+b"),
    "jwt": ("Cookie: s=KEPT;", f"eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{RANDOM}"),
    "url": ("postgres://app:KEPT@db/shop", "sword@fish"),
    "url with no user": ("redis://:KEPT@cache:6379", "hunter2"),
    "header": ("-H 'Authorization: Bearer KEPT'", RANDOM),
    "basic": ("Authorization: Basic KEPT\n", "YW5uOmh1bnRlcjI="),
    "json": ('{"client_secret": "KEPT"}', RANDOM),
    "query": ("https://a.example/?access_token=KEPT&page=2", RANDOM),
    "variable": ("DB_PASSWORD=KEPT\n", "Tr0ub4dor!3"),
    "webhook": ("https://hooks.slack.com/services/T01/B02/KEPT", RANDOM[:24]),
    "block": ("\nKEPT\n", f"{BEGIN}\n{LINE}\n{LINE}\nAb==\n{END}"),
    "numbered block": ("1\tKEPT", f"{BEGIN}\n2\tProc-Type: 4,ENCRYPTED\n3\t{LINE}\n4\tAb==\n5\t{END}"),
    "escaped block": ('"KEPT"', rf"{BEGIN}\n{LINE}\n{END}"),
    "cut block": ("KEPT\nand so on", f"{BEGIN}\n{LINE}\n{LINE}"),
}


@pytest.fixture(autouse=True)
def nothing_remembered(monkeypatch):
    monkeypatch.setattr(redaction, "remembered", set())


@pytest.mark.parametrize(("text", "key"), KEYS.values(), ids=KEYS)
def test_a_key_is_known_by_its_shape_and_nothing_else_goes_with_it(text, key):
    assert redact(text.replace("KEPT", key)) == (clean := text.replace("KEPT", "[hidden]"))
    assert redact(clean) == clean


@pytest.mark.parametrize(
    "text",
    [
        "commit 9622f46d1c0a4b7e8f3a5c2d9e6b1a7f4c8d0e35, id 123e4567-e89b-12d3-a456-426614174000",
        f'"integrity": "sha512-{LINE}", cache_key = "{RANDOM}", next_page_token={RANDOM}',
        f"task-{RANDOM} {RANDOM}-sk-{RANDOM} {RANDOM}_ghp_{RANDOM}",
        "sk-learn-pipeline-tutorial-2024 sk-ecdsa-sha2-nistp256@openssh.com hf_hub_download_with_retries_v2",
        f"OPENAI_API_KEY=sk-your-api-key-goes-right-here, or sk-{'x' * 40}",
        "private_key: ed25519.Ed25519PrivateKey, password=args.password2, api_key=b64decode_from_env2(name)",
        "postgres://postgres:postgres@db https://user:password@host mysql://app:${DB_PASSWORD}@db a://u:{word}@h",
        "http://localhost:3000?mail=ann@example.com https://a.example:8443/@ann ssh://git@host:22/a",
        f'START = "{BEGIN}"\nSTOP = "{END}"',
        f"-----BEGIN PUBLIC KEY-----\n{LINE}\n-----END PUBLIC KEY-----",
    ],
)
def test_hashes_ids_placeholders_and_code_stay(text):
    assert redact(text) is text


@pytest.mark.parametrize(
    ("name", "value", "is_hidden"),
    [
        ("POSTGRES_PASSWORD", "postgres", False),
        ("APP_SECRET", "development", False),
        ("SORT_KEY", "created_at", False),
        ("DEDUP_KEY", "customerId", False),
        ("PREFIX_KEY", "ctrl+shift+a", False),
        ("CACHE_KEY", RANDOM, False),
        ("SSH_PRIVATE_KEY", "~/.ssh/id_ed25519", False),
        ("EOS_TOKEN", "<|endoftext|>", False),
        ("BUILD_ID", RANDOM, False),
        ("DEPLOY_KEY", "keys/v2.pem", False),
        ("SHOP_KEY", RANDOM, True),
        ("SHOP_KEY", "summer2024", True),
        ("SHOP_API_KEY", "dummy-shop-key", True),
        ("AWS_SECRET_ACCESS_KEY", f"/{RANDOM}", True),
        ("DB_PASSWORD", "correct horse battery", True),
        ("DB_PASS", "xkqjzvbw", True),
    ],
)
def test_a_variable_is_hidden_only_if_its_value_looks_secret(monkeypatch, name, value, is_hidden):
    monkeypatch.setenv(name, value)

    assert redact(f"Use {value} here") == f"Use {'[hidden]' if is_hidden else value} here"


def test_keys_are_learned_from_urls_and_from_the_settings_of_servers(monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "postgres://app:open%20sesame1@db/shop")
    McpSource(env={"SHOP_TOKEN": "tangerine-42", "LEVEL": "very-loud"}, headers={"Authorization": "Bearer plum-4711"})
    OpenApiSource(document="api.json", auth={"username": "ann-smith", "password": "quince-99"})
    remember("password")

    text = redact("open sesame1, tangerine-42, plum-4711, quince-99; very-loud ann-smith password")
    assert text == "[hidden], [hidden], [hidden], [hidden]; very-loud ann-smith password"


def test_a_model_may_work_with_a_token_that_is_not_one_of_the_users(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "tangerine-42")

    assert without_known(f"ghp_{RANDOM} tangerine-42") == f"ghp_{RANDOM} [hidden]"


def test_a_programs_own_log_gets_no_key(caplog):
    logging.getLogger("ferrule").warning("Sent %s", f"ghp_{RANDOM}", exc_info=ValueError(f"bad hf_{RANDOM}"))

    assert "Sent [hidden]" in caplog.text and "ValueError: bad [hidden]" in caplog.text


def test_a_known_key_is_found_in_other_spellings():
    remember(key := f"a+b/{RANDOM}")
    remember("my pin/42")
    every_byte = "".join(f"%{byte:02x}" for byte in key.encode())

    for text in (key.upper(), quote(quote(key, safe="")), every_byte, " ".join(key), "my+pin%2F42"):
        assert holds_known({"q": [f"see {text}."]}), text
    assert not holds_known({"q": ["my pin is 42", RANDOM[:10], None]})
