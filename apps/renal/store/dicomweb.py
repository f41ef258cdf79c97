"""The DICOMweb calls that we make (PS3.18): search, retrieve and store, each with a time-out."""

import logging
import ssl
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from io import BytesIO
from pathlib import Path
from typing import IO, Any

import httpx
from python_multipart.exceptions import MultipartParseError
from python_multipart.multipart import MultipartParser, parse_options_header

from renal.store.transport import ResendingTransport
from renal_core.errors import NotFoundError, RenalError, TooLargeError, UnavailableError

#: A row of a search, or an instance's metadata, as DICOM JSON.
type Row = dict[str, Any]

TIMEOUT = httpx.Timeout(60, connect=5)
MAX_SERIES_BYTES = 8 << 30

_PAGE = 1000
_JSON = {"Accept": "application/dicom+json"}
#: As they are stored: not every archive can decompress.
_FILES = {"Accept": 'multipart/related; type="application/dicom"; transfer-syntax=*'}


class DicomWeb:
    def __init__(self, address: str, username: str | None, password: str | None) -> None:
        try:
            given = httpx.URL(address)
        except httpx.InvalidURL:
            raise RenalError("--studies is not a valid address") from None
        self.url = str(given.copy_with(userinfo=b"")).rstrip("/")
        """The DICOMweb root, without credentials."""
        name, secret = (given.username, given.password) if given.username else (username, password)
        self.auth = (name, secret or "") if name else None
        self.options: dict[str, Any] = {
            "auth": self.auth,
            "timeout": TIMEOUT,
            "trust_env": False,
            # Orthanc would gzip each scan, which takes longer than sending it.
            "headers": {"Accept-Encoding": "identity"},
            "transport": ResendingTransport(
                # It also closes a connection that has been idle for a second or less.
                limits=httpx.Limits(keepalive_expiry=0.5),
                # Trusts the system's certificate authorities, among them a hospital's own.
                verify=ssl.create_default_context() if given.scheme == "https" else False,
            ),
        }
        """Arguments for an httpx client of this archive."""
        # MONAI Label's launcher would log each poll.
        logging.getLogger("httpx").setLevel(logging.WARNING)
        self.http = httpx.Client(base_url=self.url, **self.options)

    def get(self, path: str, **query: Any) -> list[Row]:
        """One page of a search, or metadata."""
        with self._request("GET", path, params=query, headers=_JSON) as response:
            if not response.read():
                return []
            try:
                rows = response.json()
            except ValueError:
                rows = None
        if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
            raise UnavailableError(f"{self.url} does not answer as a DICOMweb server")
        return rows

    def search(self, path: str, **query: Any) -> Iterator[Row]:
        """Every page. A short page is not the end, since a server may have a limit of its own."""
        offset, before = 0, None
        while page := self.get(path, **query, limit=_PAGE, offset=offset):
            if page == before:
                if len(page) == _PAGE:
                    raise UnavailableError("the archive cuts its searches short, and cannot page")
                return
            yield from page
            offset, before = offset + len(page), page

    def retrieve(self, path: str, folder: Path) -> list[Path]:
        """Write the files of a series or an instance into a folder, as they arrive."""
        with self._request("GET", path, headers=_FILES) as response, _Parts(folder) as parts:
            options = parse_options_header(response.headers.get("Content-Type"))[1]
            try:
                parser = MultipartParser(options.get(b"boundary", b""), parts.callbacks)
                for chunk in response.iter_bytes(1 << 20):
                    parser.write(chunk)
                    if response.num_bytes_downloaded > MAX_SERIES_BYTES:
                        raise TooLargeError(f"the series is over {MAX_SERIES_BYTES >> 30} GB")
            except MultipartParseError as error:
                raise UnavailableError("the archive's answer holds no DICOM files") from error
        if not parts.complete:
            raise UnavailableError("the archive's answer broke off")
        return parts.paths

    def holds(self, study: str, series: str, instance: str) -> bool:
        try:
            rows = self.get(f"{series_path(study, series)}/instances", SOPInstanceUID=instance)
        except NotFoundError:
            return False
        return any(row.get("00080018", {}).get("Value") == [instance] for row in rows)

    def store(self, dataset: Any) -> None:
        """Returns only once a search finds it: an archive may answer 200 and store nothing."""
        boundary, body = uuid.uuid4().hex, BytesIO()
        body.write(f"--{boundary}\r\nContent-Type: application/dicom\r\n\r\n".encode())
        dataset.save_as(body, enforce_file_format=True)
        body.write(f"\r\n--{boundary}--\r\n".encode())
        kind = f'multipart/related; type="application/dicom"; boundary={boundary}'
        headers = _JSON | {"Content-Type": kind}
        with self._request("POST", "/studies", content=body.getvalue(), headers=headers) as answer:
            answer.read()
        uids = dataset.StudyInstanceUID, dataset.SeriesInstanceUID, dataset.SOPInstanceUID
        if not self.holds(*uids):
            raise RenalError(f"the archive accepted the {dataset.Modality}, but does not hold it")

    @contextmanager
    def _request(self, method: str, path: str, **options: Any) -> Iterator[httpx.Response]:
        with self.reaching(), self.http.stream(method, path, **options) as response:
            if response.status_code in (404, 410):
                raise NotFoundError(f"the archive has nothing at {self.url}{path}")
            if response.status_code in (401, 403):
                raise UnavailableError(
                    f"the archive refused access ({response.status_code}); check "
                    "MONAI_LABEL_DICOMWEB_USERNAME and MONAI_LABEL_DICOMWEB_PASSWORD"
                )
            if not response.is_success:
                status = response.status_code
                raise UnavailableError(f"the archive answered {status} to the DICOMweb call {path}")
            yield response

    @contextmanager
    def reaching(self) -> Iterator[None]:
        """Explain the failure of any call to this archive."""
        try:
            yield
        except httpx.TimeoutException as error:
            raise UnavailableError(f"the archive at {self.url} timed out") from error
        except httpx.HTTPError as error:
            raise UnavailableError(f"cannot reach the archive at {self.url}: {error}") from error


def series_path(study: str, series: str) -> str:
    return f"/studies/{study}/series/{series}"


class _Parts(ExitStack):
    """Receives the parts of a multipart answer, each into a file."""

    _file: IO[bytes]

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.paths: list[Path] = []
        self.complete = False
        self._folder = folder
        self.callbacks: Any = {
            "on_part_begin": self._begin,
            "on_part_data": lambda data, start, end: self._file.write(data[start:end]),
            "on_part_end": self.close,
            "on_end": lambda: setattr(self, "complete", True),
        }

    def _begin(self) -> None:
        self.paths.append(self._folder / f"instance-{len(self.paths) + 1}.dcm")
        self._file = self.enter_context(self.paths[-1].open("wb"))
