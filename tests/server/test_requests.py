"""Requests that are too large, too many or malformed."""

import asyncio
import errno
import itertools
import re
import tempfile
import threading

import httpx
import pytest

from renal.server import limits, uploads
from tests.support.guarded import guarded, visitor

ODD_TEXT = ["", "../../outside", "\0", "é\n\"'<", "-1", "9" * 30, "nan", "x" * 5000]
ODD_JSON = [
    "{",
    "[]",
    '{"x": NaN}',
    '{"label_info": 3, "segmentationMeta": []}',
    '{"\\ud800": NaN}',
]


@pytest.fixture(scope="module")
def studies(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site") / "studies"
    folder.mkdir()
    return folder


@pytest.fixture(scope="module")
def guard(studies):
    with guarded(studies) as running:
        yield running


@pytest.fixture
def client(guard):
    with visitor(guard) as opened:
        yield opened


@pytest.mark.parametrize(
    ("route", "kind", "size"),
    [
        ("POST /auth/token", "multipart/form-data; boundary=x", limits.MAX_BODY_BYTES),
        ("POST /infer/measure", "application/json", limits.MAX_BODY_BYTES),
        ("PUT /datastore/label", "multipart/form-data; boundary=x", limits.MAX_UPLOAD_BYTES),
    ],
)
def test_a_large_request_is_refused_unread(client, route, kind, size):
    def body():
        pytest.fail("the body was read")
        yield b""

    headers = {"Content-Type": kind, "Content-Length": str(size + 1)}
    reply = client.request(*route.split(), headers=headers, content=body())
    assert reply.status_code == 413
    assert f"{size >> 20} MiB" in reply.json()["detail"]


def test_a_large_request_of_unstated_size_is_refused(client):
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    body = iter([b"x" * (limits.MAX_BODY_BYTES + 1)])
    assert client.post("/auth/token", headers=headers, content=body).status_code == 413


def test_a_session_takes_a_long_series(guard, client, monkeypatch):
    files = [("files", (f"../{n}", b"%d" % n)) for n in range(1200)]
    key = client.put("/session/", files=files).json()["session_id"]
    folder = guard.app.state.site.sessions.get(key, owner="local").image
    assert sorted(int(file.read_bytes()) for file in folder.iterdir()) == list(range(1200))
    monkeypatch.setattr(uploads, "MAX_FILES", 5)
    assert client.put("/session/", files=files[:6]).status_code == 413


def test_half_a_series_is_no_session(client):
    whole = client.build_request("PUT", "/session/", files=[("files", ("f", b"x" * 500))] * 2)
    headers = {"Content-Type": whole.headers["content-type"]}
    assert client.put("/session/", content=whole.read()[:-200], headers=headers).status_code == 400


@pytest.mark.parametrize("address", ["/datastore/label?image=a", "/session/"])
def test_a_full_disk_is_named(client, monkeypatch, address):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    for opener in ("TemporaryFile", "NamedTemporaryFile"):
        monkeypatch.setattr(tempfile, opener, full)
    reply = client.put(address, files={"label": ("label.nii", bytes(2 << 20))})
    assert reply.status_code == 507
    assert "No space left" in reply.json()["detail"]


def test_a_queue_of_inferences_does_not_hold_up_other_requests(guard):
    release = threading.Event()
    guard.app.add_api_route("/infer/held/up", lambda: release.wait(120), methods=["POST"])

    async def crowd():
        transport = httpx.ASGITransport(guard)
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
            asked = [client.post("/infer/held/up") for _ in range(limits.MAX_HEAVY_REQUESTS + 1)]
            tasks = list(map(asyncio.ensure_future, asked))
            done, waiting = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            await asyncio.sleep(0.5)
            assert [task.result().status_code for task in done] == [429]
            assert (await client.get("/datastore/")).status_code == 200
            assert not any(task.done() for task in waiting)
            release.set()
            assert all(reply.json() for reply in await asyncio.gather(*waiting))

    try:
        asyncio.run(crowd())
    finally:
        release.set()


def odd_requests(path, operation):
    """Each parameter odd in turn, the others naming a real scan; then odd bodies."""
    names = [p["name"] for p in operation.get("parameters", []) if p["in"] == "query"]
    usual = {name: "a" for name in names if name in ("image", "label")}
    address = re.sub(r"{.*?}", "unknown", path)
    for name, text in itertools.product(names, ODD_TEXT):
        yield address, {"params": usual | {name: text}}
    for text in ("%00", "..%2F..%2Foutside", "%FF", "9" * 30) if address != path else ():
        yield re.sub(r"{.*?}", text, path), {"params": usual}
    for text in ODD_JSON if "requestBody" in operation else ():
        form = dict.fromkeys(("params", "info", "username", "password"), text)
        files = dict.fromkeys(("file", "label"), ("../outside.nii.gz", b"not a scan"))
        yield address, {"params": usual, "data": form}
        yield address, {"params": usual, "data": form, "files": files}
        yield address, {"params": usual, "files": dict.fromkeys(form, ("x", b"\xff"))}
        for kind in ("application/json", "multipart/form-data; boundary=x", "text/plain"):
            body = {"content": text.encode() + b"\xff", "headers": {"Content-Type": kind}}
            yield address, {"params": usual, **body}


def test_odd_input_gets_a_cause_on_every_route(guard, client, studies):
    faults = set()
    for path, operations in guard.app.openapi()["paths"].items():
        for method, operation in operations.items():
            for address, options in odd_requests(path, operation) if method != "head" else ():
                reply = client.request(method, address, **options)
                if reply.status_code >= 500 or (reply.is_error and not reply.text):
                    faults.add((method, path, reply.text))
    assert not faults
    assert not list(studies.parent.rglob("outside*"))
