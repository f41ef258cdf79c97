"""The whole app in this process, so that a request can seem to come from any address."""

from contextlib import contextmanager

import numpy as np
from fastapi.routing import iter_route_contexts
from starlette.testclient import TestClient

from renal.server.app import create_app
from renal.server.site import Site
from renal.settings import Settings
from renal_core.formats.volumes import write_volume
from renal_core.phantom import Phantom

PASSWORD = "a long test password"
#: From the block kept for documentation. No packet is ever sent to it.
ELSEWHERE = "192.0.2.7"


def small_case():
    """A scan and its label, with all four structures."""
    lesions = {"tumors": (("left", 36),), "cysts": (("right", 24),)}
    return Phantom(1, **lesions, shape=(80, 72, 36), spacing_mm=(4.0, 4.0, 6.0)).render()


@contextmanager
def guarded(studies):
    """The guard around the app, which holds the scans ``a`` and ``b``: specks, quick to segment."""
    scan = small_case()[0].crop(np.s_[:12, 30:42, :6])
    for name in "ab":
        write_volume(scan, studies / f"{name}.nii.gz")
    site = Site(Settings.given(studies=str(studies), scoring=False))
    try:
        site.store.sync()
        yield create_app(site)
    finally:
        site.stop()


def visitor(guard, address="127.0.0.1", url="http://127.0.0.1:8000"):
    return TestClient(
        guard, url, client=(address, 50000), follow_redirects=False, raise_server_exceptions=False
    )


def every_route(guard):
    """Each method and path. A mounted app counts as one file in it."""
    return [
        (method, route.path_format)
        for route in iter_route_contexts(guard.app.routes)
        for method in sorted(route.methods or ["GET"])
    ]
