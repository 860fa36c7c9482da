import subprocess
from pathlib import Path

import pytest
from rig import Server

from paddock import BadSettings, Gate, Proposal, Run, Settings, Unreachable


# A gate connects only at its first call, so nothing is sent to these.
@pytest.mark.parametrize(
    ("address", "complaint"),
    [
        ("", "no server address"),
        ("http://paddock.invalid:7410", "unencrypted"),
        ("http://127.0.0.1@paddock.invalid", "unencrypted"),
        ("ftp://127.0.0.1", "must begin with"),
        ("127.0.0.1:port", "cannot use"),
        ("https://", "no host"),
    ],
)
def test_a_bad_address_is_refused(address: str, complaint: str) -> None:
    with pytest.raises(BadSettings, match=complaint):
        Gate(Settings(address=address, token="t"))


def test_plain_text_can_be_asked_for(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("PADDOCK_PLAINTEXT", "true")
    Gate(Settings(address="http://paddock.invalid", token="t")).close()


def test_a_token_is_needed_and_never_shown() -> None:
    with pytest.raises(BadSettings, match=r"^credential_missing"):
        Settings(address="localhost:1")
    with pytest.raises(BadSettings, match=r"^credential_invalid"):
        Settings(address="localhost:1", token="hunter2\n")
    assert "hunter2" not in repr(Settings(address="localhost:1", token="hunter2"))


def test_a_proxy_variable_is_ignored(server: Server, monkeypatch: pytest.MonkeyPatch) -> None:
    # The server is no proxy, so a connection through it fails.
    monkeypatch.setenv("grpc_proxy", f"http://{server.address}")
    for name in ("no_proxy", "no_grpc_proxy"):
        monkeypatch.delenv(name, raising=False)
    with server.run() as run:
        run.begin(Proposal("look", {}))


def test_tls_checks_the_server(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    certificate, key = str(tmp_path / "cert.pem"), str(tmp_path / "key.pem")
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=paddock"
    options = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run(["openssl", *request.split(), *options], check=True, capture_output=True)
    server = Server(tmp_path, "--tls-cert", certificate, "--tls-key", key)
    try:
        issue, https = server.issue(), f"https://{server.address}"
        with pytest.raises(Unreachable), Run(issue, server.settings(address=https, timeout=1)):
            pytest.fail("it trusted an unknown authority")
        with Run(issue, server.settings(tls_ca=certificate)) as run:
            run.begin(Proposal("look", {}))
        monkeypatch.setenv("SSL_CERT_FILE", certificate)
        with Run(issue, server.settings(address=https)) as run:
            run.begin(Proposal("look", {}))
    finally:
        server.kill()
