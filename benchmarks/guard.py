"""The processor time that the guard adds to a request: ``python -m benchmarks.guard``."""

import asyncio
import tempfile
import time
from pathlib import Path

from fastapi import FastAPI

from renal.server.guard import Guard, Role
from renal.store.workspace import Workspace

REQUESTS = 3000


async def microseconds(app, headers):
    scope = {"type": "http", "method": "GET", "path": "/", "query_string": b""}
    scope |= {"client": ("127.0.0.1", 1), "headers": [(b"host", b"localhost"), *headers]}

    async def send(message):
        assert message.get("status", 200) == 200

    await app(dict(scope), None, send)
    start = time.process_time()
    for _ in range(REQUESTS):
        await app(dict(scope), None, send)
    return (time.process_time() - start) / REQUESTS * 1e6


async def main():
    app = FastAPI()

    @app.get("/")
    async def nothing():
        return None

    with tempfile.TemporaryDirectory() as folder:
        guard = Guard(app, Workspace(Path(folder)))
        times = {"no guard": await microseconds(app, [])}
        times["no accounts"] = await microseconds(guard, [])
        guard.accounts.add("reader1", Role.annotator, "a benchmark")
        bearer = f"Bearer {guard.accounts.log_in('reader1', 'a benchmark')}".encode()
        times["logged in"] = await microseconds(guard, [(b"authorization", bearer)])
    for name, each in times.items():
        print(f"{name:12} {each:6.0f} µs a request")


if __name__ == "__main__":
    asyncio.run(main())
