"""A gateway before a real Orthanc, which can misbehave as other archives do."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

#: What only Orthanc adds to a search for series.
_INSTANCE_TAGS = ("00080008", "00080016", "00280008", "00204000", "00080070", "00100020")


class Gateway(ThreadingHTTPServer):
    """``fault`` is None, stall, swallow (stores nothing), refuse, break off or no metadata."""

    fault = None
    #: It hangs up on this many requests, as on a connection that it has just closed.
    hang_ups = 0
    #: Serves DICOMweb alone, with this many results a page.
    plain_page = None
    authorization = None

    def __init__(self, orthanc):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream, self.requests, self.closing = orthanc.http, [], threading.Event()
        self.dicomweb_url = f"http://127.0.0.1:{self.server_port}/dicom-web"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        gateway, url = self.server, httpx.URL(self.path)
        gateway.requests.append(f"{self.command} {self.path}")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if gateway.hang_ups:
            gateway.hang_ups -= 1
        elif gateway.fault == "stall":
            gateway.closing.wait(120)
        elif gateway.authorization != self.headers["Authorization"]:
            self._answer(401)
        elif gateway.plain_page and not url.path.startswith("/dicom-web/"):
            self._answer(404)
        elif self.command == "POST" and gateway.fault in ("swallow", "refuse"):
            self._answer(200 if gateway.fault == "swallow" else 500, b"{}")
        elif gateway.fault == "no metadata" and url.path.endswith("/metadata"):
            self._answer(500)
        else:
            self._pass_on(url, body)

    do_POST = do_GET  # noqa: N815

    def _pass_on(self, url, body):
        gateway = self.server
        if gateway.plain_page and "limit" in url.params:
            url = url.copy_set_param("limit", gateway.plain_page)
        headers = {k: v for k in ("Accept", "Content-Type") if (v := self.headers[k])}
        answer = gateway.upstream.request(self.command, url, content=body, headers=headers)
        content, kind = answer.content, answer.headers.get("Content-Type", "")
        if gateway.plain_page and url.path == "/dicom-web/series":
            rows = [{k: row[k] for k in row.keys() - _INSTANCE_TAGS} for row in answer.json()]
            content = json.dumps(rows).encode() if rows else b""
        if gateway.fault == "break off" and "multipart" in kind:
            content = content[: len(content) // 2]
        self._answer(answer.status_code if content else 204, content, kind)

    def _answer(self, status, content=b"", kind="application/json"):
        with suppress(OSError):
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *_):
        pass


@contextmanager
def gateway_to(orthanc):
    with Gateway(orthanc) as gateway:
        threading.Thread(target=gateway.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield gateway
        finally:
            gateway.closing.set()
            gateway.shutdown()
