"""An upload of many files, written to disk as it arrives, with one file open at a time.

The framework's own parser holds every file open or in memory, which a long series exhausts.
"""

import os
from pathlib import Path

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import File, FormParser, parse_options_header
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request

from renal.server.limits import MAX_BODY_BYTES
from renal_core.errors import RenalError, TooLargeError

MAX_FILES = 20_000


async def receive_files(request: Request, folder: Path) -> dict[Path, str]:
    """Each file's path under a name of ours, and the name that the client gave it."""
    names: dict[Path, str] = {}
    ended: list[bool] = []

    def keep(file: File) -> None:
        if file.in_memory:
            file.flush_to_disk()
        file.close()
        if len(names) >= MAX_FILES:
            raise TooLargeError(f"the limit is {MAX_FILES:,} files in one upload")
        name = (file.file_name or b"").decode(errors="replace")
        # A .dcm file must be DICOM. Any other may be a note that came with the series.
        ours = f"{len(names)}{'.dcm' * name.lower().endswith('.dcm')}"
        names[Path(os.fsdecode(file.actual_file_name or b"")).rename(folder / ours)] = name

    _, options = parse_options_header(request.headers.get("content-type"))
    config = {"UPLOAD_DIR": folder, "UPLOAD_DELETE_TMP": False, "MAX_FIELD_SIZE": MAX_BODY_BYTES}
    try:
        if boundary := options.get(b"boundary"):
            parser = FormParser(
                "multipart/form-data",
                None,
                keep,
                lambda: ended.append(True),
                boundary,
                None,
                config,
            )
            async for chunk in request.stream():
                await run_in_threadpool(parser.write, chunk)
    except (FormParserError, ClientDisconnect) as error:
        if isinstance(error.__context__, OSError):
            raise error.__context__ from None
        raise RenalError(f"the upload is not a complete multipart form: {error}") from error
    if not names or not ended:
        raise RenalError("expected a complete multipart form with at least one file")
    return names
