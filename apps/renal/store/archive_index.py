"""Keeping a catalog of an archive's series up to date."""

import logging
import time
from collections.abc import Iterable

from renal.store.catalog import Catalog, Facts
from renal.store.dicomweb import DicomWeb, Row
from renal.store.orthanc_feed import OrthancFeed
from renal.store.series_facts import (
    MODALITIES,
    SEARCH_FIELDS,
    examine,
    is_usable,
    size_of,
    tags,
    text,
)
from renal.store.workspace import Workspace
from renal_core.errors import NotFoundError, UnavailableError

logger = logging.getLogger(__name__)

#: Without a change feed: the least pause between searches, and its ratio to a search's length.
SEARCH_SECONDS, _PAUSE_RATIO = 20.0, 10

#: With one, a search only makes sure that nothing was missed, or retries an unreadable series.
_RECHECK_SECONDS, RETRY_SECONDS = 6 * 3600.0, 600.0

_PROGRESS = "progress"
_BATCH = 200


class ArchiveIndex:
    def __init__(self, web: DicomWeb, workspace: Workspace) -> None:
        self.series = Catalog(workspace, "series")
        self._web = web
        self._feed = OrthancFeed(web)
        self._progress = Catalog(workspace, "archive")
        self._next_search = 0.0
        self._due = 0.0
        self._fields = tags(SEARCH_FIELDS)

    def refresh(self) -> None:
        progress = self._progress.get(_PROGRESS)
        if progress.get("url") != self._web.url or not progress["feed"]:
            if time.monotonic() >= self._next_search:
                self._search_everything()
            return
        followed, self._due = self._feed.follow(progress["feed"]), progress["due"]
        if followed is None or time.time() > self._due:
            self._search_everything()
            return
        place, arrived = followed
        for uid in arrived:
            rows = self._web.get("/series", SeriesInstanceUID=uid, includefield=self._fields)
            self._take(rows, {}, revision=place["last"])
        if place != progress["feed"]:
            self._note(place)

    def _search_everything(self) -> None:
        started, place = time.monotonic(), self._feed.start()
        self._due = time.time() + _RECHECK_SECONDS
        known, listed = self.series.everything(), set[str]()
        for modality in MODALITIES:
            try:
                rows = self._web.search("/series", Modality=modality, includefield=self._fields)
                listed |= self._take(rows, known)
            except NotFoundError as error:
                raise UnavailableError(f"{self._web.url} is not a DICOMweb address") from error
        self.series.update(dict.fromkeys(known.keys() - listed))
        self._note(place)
        now = time.monotonic()
        self._next_search = now + max(SEARCH_SECONDS, _PAUSE_RATIO * (now - started))

    def _note(self, place: Facts | None) -> None:
        self._progress.update({_PROGRESS: {"url": self._web.url, "feed": place, "due": self._due}})

    def _take(self, rows: Iterable[Row], known: dict[str, Facts], revision: int = 0) -> set[str]:
        """Examine each series that is not known at its present size. Returns all their UIDs."""
        listed, batch = set(), dict[str, Facts]()
        for row in filter(is_usable, rows):
            uid = text(row, "SeriesInstanceUID")
            listed.add(uid)
            if known.get(uid, {}).get("size") != size_of(row) and (facts := self._examine(row)):
                batch[uid] = facts | {"revision": revision}
            if len(batch) >= _BATCH:
                self.series.update(batch)
                batch = {}
        self.series.update(batch)
        return listed

    def _examine(self, row: Row) -> Facts:
        """Empty on failure: one odd series must not hide the others."""
        try:
            return examine(self._web, row)
        except UnavailableError as error:
            if error.__cause__:
                raise
        except NotFoundError, ValueError, TypeError, KeyError, AttributeError:
            pass
        logger.warning("Passing over the unreadable series %s", text(row, "SeriesInstanceUID"))
        self._due = min(self._due, time.time() + RETRY_SECONDS)
        return {}
