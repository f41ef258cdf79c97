"""Who is served, with and without accounts."""

import json
import time

import pytest
from starlette.websockets import WebSocket, WebSocketDisconnect

from renal.server import accounts as accounts_module
from renal.server import limits
from renal.server.guard import PUBLIC, Guard, Role
from tests.support.guarded import ELSEWHERE, PASSWORD, every_route, guarded, visitor

SOCKET = "ws://127.0.0.1:8000/later/socket"


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    """With routes added later, whose author gave no thought to logins."""

    async def socket(websocket: WebSocket):
        await websocket.accept()
        await websocket.send_text(websocket.scope["user"].name)
        await websocket.close()

    with guarded(tmp_path_factory.mktemp("studies")) as guard:
        guard.app.add_api_route("/later/route", lambda: "secret")
        guard.app.add_api_route("/activelearning/fixed/a", lambda: {"id": "a"}, methods=["POST"])
        guard.app.add_api_websocket_route("/later/socket", socket)
        yield guard.app


@pytest.fixture(scope="module")
def three_accounts(tmp_path_factory):
    accounts = accounts_module.Accounts(tmp_path_factory.mktemp("accounts"))
    for role in Role:
        accounts.add(role.name, role, PASSWORD)
    return accounts.path.read_bytes()


@pytest.fixture
def guard(app):
    fresh = Guard(app, app.state.site.workspace)
    yield fresh
    fresh.accounts.path.unlink(missing_ok=True)


@pytest.fixture
def remote(guard, three_accounts):
    guard.accounts.path.write_bytes(three_accounts)
    return visitor(guard, ELSEWHERE, "http://renal.example:8000")


def log_in(client, name, password=PASSWORD):
    return client.post("/auth/token", data={"username": name, "password": password})


def bearer(client, name):
    return {"Authorization": f"Bearer {log_in(client, name).json()['access_token']}"}


@pytest.mark.parametrize("address", ["127.0.0.1", "::1", "::ffff:127.0.0.1"])
@pytest.mark.parametrize("host", ["localhost", "127.0.0.1:8000", "[::1]", "[::1]:8000"])
def test_this_machine_needs_no_login(guard, address, host):
    reply = visitor(guard, address).get("/auth/", headers={"Host": host})
    assert reply.json() == {"enabled": False}


def test_without_accounts_no_route_serves_another_machine(guard):
    client = visitor(guard, ELSEWHERE)
    assert {client.request(*route).status_code for route in every_route(guard)} == {403}
    assert "renal accounts add" in client.get("/").json()["detail"]
    with pytest.raises(WebSocketDisconnect), client.websocket_connect(SOCKET):
        pass


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "renal.example:8000"},
        {"Host": "localhost.renal.example"},
        {"Host": ""},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:9000"},
        {"Origin": "null"},
        {"Origin": "http://["},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"},
        {"X-Forwarded-For": "127.0.0.1"},
        {"Forwarded": f"for={ELSEWHERE}"},
        {"X-Real-IP": ELSEWHERE},
        {"Via": "1.1 proxy"},
    ],
    ids=str,
)
def test_other_sites_and_proxies_are_refused(guard, headers):
    assert visitor(guard).get("/datastore/", headers=headers).status_code == 403


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://127.0.0.1:8000", "Sec-Fetch-Site": "same-origin"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},
    ],
)
def test_our_pages_and_links_to_them_are_served(guard, headers):
    assert visitor(guard).get("/datastore/", headers=headers).status_code == 200


def test_scans_are_not_cached_framed_or_sniffed(guard):
    headers = visitor(guard).get("/datastore/image?image=a").headers
    assert headers["cache-control"] == "no-store"
    assert headers["x-frame-options"] == "DENY"
    assert headers["x-content-type-options"] == "nosniff"
    assert "access-control-allow-origin" not in headers


def test_with_accounts_every_route_needs_a_login_even_on_this_machine(guard, remote):
    closed = [route for route in every_route(guard) if " ".join(route) not in PUBLIC]
    assert ("GET", "/later/route") in closed
    for client in (remote, visitor(guard)):
        for headers in ({}, {"Authorization": "Bearer wrong"}):
            assert {client.request(*r, headers=headers).status_code for r in closed} == {401}


def test_a_socket_needs_a_login_and_our_origin(remote):
    headers = bearer(remote, "reviewer")
    with remote.websocket_connect(SOCKET, headers=dict(headers)) as socket:
        assert socket.receive_text() == "reviewer"
    for refused in ({}, headers | {"Origin": "http://other.example"}):
        with pytest.raises(WebSocketDisconnect), remote.websocket_connect(SOCKET, headers=refused):
            pass


def test_roles_follow_the_account_at_once(guard, remote):
    headers = bearer(remote, "annotator")
    assert remote.get("/datastore/", headers=headers).status_code == 200
    assert remote.delete("/datastore/label?id=a&tag=final", headers=headers).status_code == 403
    guard.accounts.set_role("annotator", Role.reviewer)
    assert remote.delete("/datastore/label?id=a&tag=final", headers=headers).status_code == 404
    assert remote.delete("/datastore/image?id=a", headers=headers).status_code == 403


def test_a_token_survives_a_restart_until_it_expires(app, remote, monkeypatch):
    headers = bearer(remote, "admin")
    restarted = visitor(Guard(app, app.state.site.workspace), ELSEWHERE)
    assert restarted.get("/auth/token/valid", headers=headers).json()["role"] == "admin"
    later = time.time() + accounts_module.LOGIN_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: later)
    assert restarted.get("/auth/token/valid", headers=headers).status_code == 401


def test_no_secret_is_stored(guard, remote):
    token, key = log_in(remote, "admin").json()["access_token"], guard.accounts.new_key("admin")
    text = guard.accounts.path.read_text()
    assert not [secret for secret in (PASSWORD, token, key) if secret in text]
    assert json.loads(text)["accounts"]["admin"]["argon2"].startswith("$argon2id$")
    assert guard.accounts.path.stat().st_mode & 0o077 == 0


def test_a_new_password_ends_logins_and_keys(guard, remote):
    headers, key = bearer(remote, "admin"), guard.accounts.new_key("admin")
    guard.accounts.set_password("admin", "another pässword")
    assert remote.get("/datastore/", headers=headers).status_code == 401
    assert remote.get(f"/key/{key}/datastore/").status_code == 401
    assert log_in(remote, "admin").status_code == 401
    assert log_in(remote, "admin", "another pässword").status_code == 200


def test_removing_the_last_account_closes_the_server_to_other_machines(guard, remote):
    headers = bearer(remote, "admin")
    guard.accounts.remove("admin")
    assert remote.get("/datastore/", headers=headers).status_code == 401
    guard.accounts.remove("reviewer")
    guard.accounts.remove("annotator")
    assert remote.get("/datastore/", headers=headers).status_code == 403
    assert visitor(guard).get("/datastore/").status_code == 200


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "damaged"), ("[]", "damaged"), ('{"format_version": 2}', "upgrade")],
)
def test_an_unreadable_accounts_file_admits_nobody(guard, text, cause):
    guard.accounts.path.write_text(text)
    reply = visitor(guard).get("/datastore/")
    assert reply.status_code == 503
    assert cause in reply.json()["detail"]


def test_guessing_is_stopped_without_locking_the_owner_out(guard, remote, monkeypatch):
    monkeypatch.setitem(limits.MAX_FAILURES, "name at address", 2)
    assert [log_in(remote, "admin", "guess").status_code for _ in range(3)] == [401, 401, 429]
    assert log_in(remote, "admin").headers["retry-after"] == "300"
    assert [log_in(visitor(guard), "admin").status_code for _ in range(3)] == [200] * 3


def test_an_unknown_name_is_answered_like_a_wrong_password(remote):
    assert log_in(remote, "nobody").json() == log_in(remote, "admin", "guess").json()


def test_a_page_leads_to_the_login_and_back(remote):
    reply = remote.get("/datastore/?output=all", headers={"Accept": "text/html"})
    assert reply.headers["location"] == "/login?next=%2Fdatastore%2F%3Foutput%3Dall"
    form = {"username": "admin", "password": PASSWORD, "next": "/datastore/?output=all"}
    reply = remote.post("/login", data=form)
    assert reply.headers["location"] == form["next"]
    assert {"HttpOnly", "SameSite=lax"} <= set(reply.headers["set-cookie"].split("; "))
    assert remote.get(form["next"]).status_code == 200
    assert remote.post("/logout", headers={"Origin": "http://other.example"}).status_code == 403
    cookie = {"Cookie": reply.headers["set-cookie"].partition(";")[0]}
    remote.post("/logout")
    assert remote.get(form["next"], headers=cookie).status_code == 401


@pytest.mark.parametrize(
    "address", ["//other.example", "/\\other.example", "https://other.example", "/\t/x.example"]
)
def test_the_login_never_leads_to_another_site(guard, address):
    assert visitor(guard).get("/login", params={"next": address}).headers["location"] == "/"


def test_the_login_page_keeps_text_as_text(remote):
    page = remote.post("/login", data={"username": '"><b>x', "next": '"><b>y'})
    assert page.status_code == 401
    assert "&#34;&gt;&lt;b&gt;x" in page.text
    assert "<b>" not in page.text


def test_a_key_stands_for_its_account_until_it_is_replaced(guard, remote):
    key = guard.accounts.new_key("reviewer")
    assert remote.get(f"/key/{key}/auth/token/valid").json()["username"] == "reviewer"
    assert remote.get(f"/key/{key}/auth/").json() == {"enabled": False}
    assert remote.post(f"/key/{key}/account/key").status_code == 403
    assert remote.get("/datastore/", headers={"Authorization": f"Bearer {key}"}).status_code == 401
    guard.accounts.new_key("reviewer")
    assert remote.get(f"/key/{key}/datastore/").status_code == 401


def test_next_sample_grants_one_download_of_one_scan_to_one_address(guard, remote):
    assert remote.get("/datastore/image?image=a").status_code == 401
    remote.post("/activelearning/fixed/a", headers=bearer(remote, "annotator"))
    assert visitor(guard, "192.0.2.8").get("/datastore/image?image=a").status_code == 401
    assert remote.get("/datastore/image?image=b").status_code == 401
    assert remote.get("/datastore/image?image=a&image=b").status_code == 401
    assert remote.get("/datastore/label?image=a").status_code == 401
    assert remote.get("/datastore/image?image=a").status_code == 200
    assert remote.get("/datastore/image?image=a").status_code == 401
