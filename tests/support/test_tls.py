import ssl
from datetime import datetime, timedelta

import pytest
import truststore
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from ferrule import Agent, ModelError, load_model
from ferrule.support import tls
from tests.helpers import says


def certificate(name, key, issuer_key, *extensions):
    subject, issuer = (x509.Name.from_rfc4514_string(f"CN={one}") for one in (name, "Test CA"))
    made = x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number())
    made = made.not_valid_before(datetime.now() - timedelta(2)).not_valid_after(datetime.now() + timedelta(2))
    for extension in (
        *extensions,
        x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer_key.public_key()),
    ):
        made = made.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
    return made.sign(issuer_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


@pytest.fixture
def authority(server, tmp_path, monkeypatch):
    """The file of a CA that vouches for `server`, as localhost."""
    ca_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    signs_certificates = x509.KeyUsage(*[False] * 5, True, *[False] * 3)
    ca = certificate("Test CA", ca_key, ca_key, x509.BasicConstraints(True, None), signs_certificates)
    own = certificate("localhost", key, ca_key, x509.SubjectAlternativeName([x509.DNSName("localhost")]))
    secret = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (tmp_path / "ca.pem").write_bytes(ca)
    (tmp_path / "own.pem").write_bytes(own + secret)
    serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    serving.load_cert_chain(tmp_path / "own.pem")
    server.get_request = lambda: (serving.wrap_socket((pair := server.socket.accept())[0], server_side=True), pair[1])
    server.fallback = lambda path: says("Hello")
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
    tls._context.cache_clear()
    yield tmp_path / "ca.pem"
    tls._context.cache_clear()


async def ask(server, host="localhost"):
    return (await Agent(load_model("openai:m", base_url=f"https://{host}:{server.server_port}/v1")).run("Hi")).text


async def test_an_own_authority_is_trusted_once_it_is_named(server, authority, monkeypatch):
    with pytest.raises(ModelError, match=r"TLS failed.*SSL_CERT_FILE"):
        await ask(server)
    monkeypatch.setenv("SSL_CERT_FILE", str(authority))
    assert await ask(server) == "Hello"
    with pytest.raises(ModelError, match=r"TLS failed.*mismatch"):
        await ask(server, "127.0.0.1")


async def test_a_python_without_certificates_asks_the_system(server, authority, monkeypatch):
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: ssl.DefaultVerifyPaths(*[None] * 6))
    assert isinstance(tls.context(), truststore.SSLContext)
    with pytest.raises(ModelError, match="TLS failed"):
        await ask(server)
    tls.context().load_verify_locations(authority)
    assert await ask(server) == "Hello"


async def test_plain_http_loads_no_certificates(server):
    tls._context.cache_clear()
    server.replies.append(says("Hello"))
    await Agent("openai:m").run("Hi")
    assert not tls._context.cache_info().currsize
