"""The proxy of a real server, in front of an archive that records what it is asked."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.support.server import serving

SERIES = "/proxy/dicom/studies/1.2/series"


class Archive(BaseHTTPRequestHandler):
    """It holds nothing. Series are named after how it answers for them."""

    def do_GET(self):
        server = self.server
        if "/studies/" not in self.path:
            self.answer(200 if self.path.startswith("/web/series") else 404, b"[]")
            return
        server.asked.append(self.path)
        if "/hangs-up/" in self.path:
            return
        if "/slow/" in self.path:
            self.answer(200, b"first")
            server.go_on.wait(60)
            self.wfile.write(b"last")
        else:
            status = 401 if "/locked/" in self.path else 404 if "/gone/" in self.path else 200
            echo = {"path": self.path, "headers": {k.lower(): v for k, v in self.headers.items()}}
            self.answer(status, json.dumps(echo).encode())

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/dicom+json")
        self.send_header("Set-Cookie", "archive=1")
        self.send_header("WWW-Authenticate", "Basic")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def archive():
    with ThreadingHTTPServer(("127.0.0.1", 0), Archive) as archive:
        archive.asked, archive.go_on = [], threading.Event()
        threading.Thread(target=archive.serve_forever, daemon=True).start()
        yield archive
        archive.shutdown()


@pytest.fixture(scope="module")
def http(archive, tmp_path_factory):
    address = f"http://site:secret@127.0.0.1:{archive.server_port}/web"
    with serving(address, workspace=tmp_path_factory.mktemp("workspace")) as server:
        yield server.http


def test_a_query_is_passed_on(http):
    query = {"SeriesInstanceUID": ["1.2.3"], "includefield": ["0008103E", "a&b=c"]}
    seen = urlsplit(http.get(SERIES, params=query).json()["path"])
    assert (seen.path, parse_qs(seen.query)) == ("/web/studies/1.2/series", query)


def test_the_archive_gets_its_own_credentials_and_none_of_the_users(http):
    accept = "multipart/related; type=application/octet-stream; transfer-syntax=*"
    headers = {"Cookie": "renal=private", "Authorization": "Bearer private", "Accept": accept}
    answer = http.get(f"{SERIES}/3/instances/4/frames/1", headers=headers)
    seen = answer.json()["headers"]
    assert seen["authorization"] == f"Basic {base64.b64encode(b'site:secret').decode()}"
    assert seen["accept"] == accept
    assert "private" not in answer.text
    assert not {"set-cookie", "www-authenticate"} & set(answer.headers)
    assert "sandbox" in answer.headers["content-security-policy"]


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("GET", "/proxy/dicom/studies"),
        ("GET", "/proxy/dicom/studies/1.2"),
        ("GET", f"{SERIES}/3"),
        ("GET", f"{SERIES}/3/instances/4"),
        ("GET", f"{SERIES}/%2E%2E/metadata"),
        ("GET", f"{SERIES}/3%3F/metadata"),
        ("GET", f"{SERIES}/3/metadata%0A"),
        ("POST", SERIES),
        ("DELETE", f"{SERIES}/3/metadata"),
    ],
)
def test_nothing_else_reaches_the_archive(http, archive, method, path):
    archive.asked.clear()
    assert http.request(method, path).status_code in (404, 405)
    assert archive.asked == []


def test_an_answer_streams_while_other_requests_are_served(http, archive):
    with http.stream("GET", f"{SERIES}/slow/metadata") as answer:
        chunks = answer.iter_bytes()
        assert next(chunks) == b"first"
        assert http.get("/info/").is_success
        assert http.get(SERIES).is_success
        archive.go_on.set()
        assert b"".join(chunks) == b"last"


@pytest.mark.parametrize(
    ("series", "status", "cause"),
    [("locked", 503, "answered 401"), ("gone", 404, "answered 404"), ("hangs-up", 503, "reach")],
)
def test_the_archives_failures_are_explained(http, series, status, cause):
    answer = http.get(f"{SERIES}/{series}/metadata")
    assert answer.status_code == status
    assert cause in answer.json()["detail"]
    assert "secret" not in answer.text


def test_an_unknown_scan_gets_a_page_that_keeps_its_id_as_text(http):
    page = http.get("/ohif/open", params={"image": "<b>x</b>"})
    assert page.status_code == 404
    assert "&lt;b&gt;x&lt;/b&gt;" in page.text
