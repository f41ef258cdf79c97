"""The ``renal accounts`` commands, logging in with Chromium, and HTTPS."""

import datetime
import ssl
import subprocess
import sys

import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from typer.testing import CliRunner

from renal.cli import app
from renal.server.accounts import Accounts
from renal_core.errors import RenalError
from tests.support.browser import browsing
from tests.support.guarded import PASSWORD
from tests.support.server import free_port, serving


def accounts(studies, *words, password=PASSWORD):
    command = ["accounts", *words, "--studies", str(studies)]
    return CliRunner().invoke(app, command, input=f"{password}\n", catch_exceptions=False).output


def test_an_account_is_added_changed_and_removed(tmp_path):
    accounts(tmp_path, "add", "reader1")
    assert accounts(tmp_path, "list").split()[-2:] == ["reader1", "annotator"]
    accounts(tmp_path, "role", "reader1", "admin")
    assert accounts(tmp_path, "list").split()[-2:] == ["reader1", "admin"]
    accounts(tmp_path, "password", "reader1", password=" with spaces ")
    kept = Accounts(tmp_path / ".renal")
    assert kept.log_in("reader1", " with spaces ")
    key = accounts(tmp_path, "key", "reader1").strip().removeprefix("/key/")
    assert kept.roster().holder(key, "key").name == "reader1"
    assert "only this machine" in accounts(tmp_path, "remove", "reader1")


@pytest.mark.parametrize(
    ("words", "password", "cause"),
    [
        (["add", "reader1"], PASSWORD, "already"),
        (["add", "reader2"], "short", "8 to 1024"),
        (["add", "a/b"], PASSWORD, "cannot be a name"),
        (["add", "local"], PASSWORD, "cannot be a name"),
        (["remove", "reader2"], "", "no account named 'reader2'"),
    ],
)
def test_a_bad_command_changes_nothing(tmp_path, words, password, cause):
    accounts(tmp_path, "add", "reader1")
    before = (tmp_path / ".renal/accounts.json").read_bytes()
    with pytest.raises(RenalError, match=cause):
        accounts(tmp_path, *words, password=password)
    assert (tmp_path / ".renal/accounts.json").read_bytes() == before


def test_a_mistyped_folder_gets_no_account(tmp_path):
    with pytest.raises(RenalError, match="does not exist"):
        accounts(tmp_path / "typo", "add", "reader1")


def test_a_browser_logs_in_gets_a_key_and_logs_out(tmp_path):
    with serving(tmp_path) as server, browsing() as browser:
        accounts(tmp_path, "add", "reviewer", "--role", "reviewer")
        page = browser.page
        page.goto(f"{server.url}/account")
        page.get_by_label("Name").fill("reviewer")
        page.get_by_label("Password").fill("a wrong password")
        page.get_by_role("button", name="Log in").click()
        assert page.get_by_role("alert").inner_text() == "Wrong name or password."
        page.screenshot(path=tmp_path / "login.png")
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Log in").click()
        page.get_by_role("button", name="Make a personal address").click()
        address = page.locator("code").inner_text()
        page.screenshot(path=tmp_path / "account.png")
        assert server.http.get(f"{address}/auth/token/valid").json()["username"] == "reviewer"
        page.get_by_role("button", name="Log out").click()
        page.wait_for_url("**/login")
        page.goto(server.url)
        assert page.url == f"{server.url}/login?next=%2F"
        assert browser.errors == browser.outside == []


def write_certificate(folder):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=localhost"), datetime.timedelta(1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), False)
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    (folder / "cert").write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem))
    (folder / "key").write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain))


def test_https_keeps_the_cookie_to_itself(tmp_path):
    write_certificate(tmp_path)
    accounts(tmp_path, "add", "reader1")
    port = free_port()
    command = [sys.executable, "-m", "renal", "serve", "--studies", tmp_path, "--port", str(port)]
    command += ["--tls-cert", tmp_path / "cert", "--tls-key", tmp_path / "key"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert f"https://127.0.0.1:{port}" in process.stdout.readline()
            reply = httpx.post(
                f"https://localhost:{port}/login",
                data={"username": "reader1", "password": PASSWORD},
                verify=ssl.create_default_context(cafile=tmp_path / "cert"),
                trust_env=False,
                timeout=120,
            )
        finally:
            process.terminate()
    assert "Secure" in reply.headers["set-cookie"]


def test_a_bad_certificate_is_named(tmp_path):
    command = ["serve", "--studies", str(tmp_path), "--tls-cert", str(tmp_path / "missing")]
    with pytest.raises(RenalError, match="PEM certificate"):
        CliRunner().invoke(app, command, catch_exceptions=False)
