"""A real server and a real browser, as the groups use them."""

import json
from contextlib import contextmanager
from dataclasses import dataclass

from tests.support.server import Server, serving, wait_for

MODEL = "ct_kidney_tumor"


@dataclass(frozen=True)
class Client:
    """Its methods raise for an error, and take MONAI Label's ``params`` as keywords."""

    server: Server

    def url(self, path):
        return self.server.url + path

    def get(self, path):
        return self.send("GET", path)

    def post(self, path, files=None, **params):
        return self.send("POST", path, files=files, data={"params": json.dumps(params)})

    def send(self, method, path, **request):
        response = self.server.http.request(method, path, **request)
        if not response.is_success:
            raise RuntimeError(f"{method} {path}: {response.status_code} {response.text[:500]}")
        return response

    def job(self, path):
        """Start one of the server's jobs, and wait for its end."""
        outcome = self.send("POST", f"{path}?run_sync=true").text
        if '"error":"' in outcome:
            raise RuntimeError(f"{path}: {outcome[:500]}")

    def save(self, image, label):
        self.send("PUT", f"/datastore/label?image={image}", files=upload("label", label))

    def listed(self, count):
        """The scans' ids, once there are so many."""
        wait_for(lambda: self.get("/datastore/").json()["total"] == count, 600)
        return list(self.get("/datastore/?output=all").json()["objects"])


def upload(field, path):
    return {field: (path.name, path.read_bytes())}


@contextmanager
def served(studies, **settings):
    with serving(studies, **settings) as server:
        yield Client(server)


@contextmanager
def browser_page(*, webgl=False):
    from tests.support.browser import PLAIN_DRAWING, browsing

    with browsing(flags=() if webgl else PLAIN_DRAWING) as browser:
        browser.page.set_default_timeout(300_000)
        yield browser.page


def visit(page, url):
    if not page.goto(url).ok:
        raise RuntimeError(f"{url}: {page.inner_text('body')[:500]}")
