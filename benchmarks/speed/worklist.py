"""What annotators wait for between cases, in a folder of few scans and of many."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import count

from benchmarks.speed import inputs
from benchmarks.speed.clients import MODEL, browser_page, served, upload, visit
from benchmarks.speed.harness import Once
from benchmarks.speed.inputs import SMALL_CT, ct_title
from renal.server.accounts import Accounts, Role

_FEW, _MANY = 12, 5000
_NEXT = "/activelearning/varied"


def folders(run):
    few = inputs.named(run.data / "ct_kits_slabs/test", 2 if run.quick else _FEW)
    many = inputs.copies(inputs.scrap_ct(run), _MANY)
    with browser_page() as page:
        for scans in run.sizes(few, many):
            yield from _folder(run, page, scans, ranked=scans is few)


def _folder(run, page, scans, *, ranked):
    folder, title, started = inputs.study(run, scans), f"{len(scans):,} scans", []
    with ExitStack() as stack:
        start = Once(lambda: started.append(stack.enter_context(served(folder))))
        yield run.row("Start the server, and index", title, http=start)
        (client,) = started
        if ranked:
            yield run.row("Draft and rank", title, http=Once(partial(client.job, "/scoring/")))
        yield run.row(
            "The worklist page",
            title,
            http=partial(client.get, "/"),
            browser=partial(visit, page, client.url("/")),
        )
        yield from _requests(run, client, title)
        yield _logged_in(run, client, title, Accounts(folder / ".renal"))


def _requests(run, client, title):
    scan = inputs.ct(run, SMALL_CT)
    yield run.row("The next case", title, http=partial(_next_case, client))
    with _segmenting(client, scan):
        yield run.row("The next case, during an inference", title, http=partial(_next_case, client))
    names = (f"/datastore/image?image=added{n}" for n in count())
    files = upload("file", scan)
    yield run.row(
        f"Add a scan of {ct_title(SMALL_CT)}", title,
        http=lambda: client.send("PUT", next(names), files=files),
    )  # fmt: skip
    yield run.row("`/info/`", title, http=partial(client.get, "/info/"))


def _logged_in(run, client, title, accounts):
    password = "only for this benchmark"
    accounts.add("reader1", Role.annotator, password)
    headers = {"Authorization": f"Bearer {accounts.log_in('reader1', password)}"}
    return run.row(
        "`/info/`, logged in", title, http=partial(client.send, "GET", "/info/", headers=headers)
    )


def _next_case(client):
    """The case is handed back, so that there always is one."""
    image = client.send("POST", _NEXT).json()["id"]
    client.send("POST", f"/activelearning/release?image={image}")


@contextmanager
def _segmenting(client, scan):
    """An uploaded scan is segmented again and again."""
    infer = partial(client.post, f"/infer/{MODEL}?output=json", upload("file", scan))
    done = threading.Event()

    def repeat():
        while not done.is_set():
            infer()

    infer()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(repeat)
        try:
            done.wait(0.3)
            yield
        finally:
            done.set()
        running.result()
