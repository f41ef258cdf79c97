"""Following Orthanc's change feed, so that the whole archive is seldom searched."""

import time
from typing import Any

import httpx
from pyorthanc import Orthanc

from renal.store.catalog import Facts
from renal.store.dicomweb import DicomWeb
from renal_core.errors import UnavailableError

#: A series has arrived once it has not grown for this long.
QUIET_SECONDS = 2.0

#: The feed leaves out deletions, so the instances are counted this often.
COUNT_SECONDS = 10.0

#: The calls are small, and a starting server waits for the first.
_TIMEOUT_SECONDS = 3.0

#: With more changes than this, searching everything is quicker.
_MAX_CHANGES = 20_000


class OrthancFeed:
    """Its place in the feed is a JSON object, which the caller keeps."""

    def __init__(self, web: DicomWeb) -> None:
        self._web = web
        options = web.options | {"timeout": _TIMEOUT_SECONDS}
        address = httpx.URL(web.url)
        root = str(address.copy_with(path=address.path.rpartition("/")[0])).rstrip("/")
        self._orthanc = Orthanc(root, return_raw_response=True, **options)
        self._counted = 0.0

    def start(self) -> Facts | None:
        """The end of the feed, or None if the server is not an Orthanc that lets us read it."""
        if "DicomAet" not in self._ask("get_system"):
            return None
        count = self._count()
        last = self._ask("get_changes", {"last": ""}).get("Last")
        return None if None in (count, last) else {"last": last, "count": count, "arriving": {}}

    def follow(self, place: Facts) -> tuple[Facts, list[str]] | None:
        """The new place, and the UIDs of the series that have arrived or grown since the old.

        None if the feed does not explain what the archive now holds.
        """
        last, instances, done = place["last"], set[str](), False
        while not done:
            page = self._ask("get_changes", {"since": last, "limit": 1000})
            if not last <= page.get("Last", -1) <= place["last"] + _MAX_CHANGES:
                return None
            instances |= {c["ID"] for c in page["Changes"] if c["ChangeType"] == "NewInstance"}
            last, done = page["Last"], page["Done"]
        count, now = place["count"] + len(instances), time.time()
        if now - self._counted > COUNT_SECONDS:
            if (self._count() or 0) < count:
                return None
            self._counted = now
        arriving = place["arriving"] | dict.fromkeys(self._series_of(instances), now)
        arrived = [uid for uid, grown in arriving.items() if abs(now - grown) >= QUIET_SECONDS]
        waiting = {uid: arriving[uid] for uid in arriving.keys() - arrived}
        return {"last": last, "count": count, "arriving": waiting}, arrived

    def _series_of(self, instances: set[str]) -> list[str]:
        uids, left = [], set(instances)
        while left:
            if series := self._ask("get_instances_id_series", left.pop()):
                left.difference_update(series["Instances"])
                uids.append(series["MainDicomTags"]["SeriesInstanceUID"])
        return uids

    def _count(self) -> int | None:
        return self._ask("get_statistics").get("CountInstances")

    def _ask(self, call: str, *arguments: Any) -> dict[str, Any]:
        """Empty if it is not there, or not for us."""
        with self._web.reaching():
            response = getattr(self._orthanc, call)(*arguments)
        if response.status_code in (502, 503, 504):
            raise UnavailableError(f"the archive answered {response.status_code}")
        try:
            return dict(response.json()) if response.is_success else {}
        except ValueError, TypeError:
            return {}
