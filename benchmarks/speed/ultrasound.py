"""Ultrasound: files, the live page, and a stream to several viewers."""

import asyncio
import json
import time
from itertools import count

import numpy as np
from websockets.asyncio.client import connect

from benchmarks.speed import inputs
from benchmarks.speed.clients import browser_page, served, upload, visit
from benchmarks.speed.inputs import FRAME_SIDE
from benchmarks.speed.segmenting import segment_row
from renal.live.packets import jpeg_of, pack, split
from renal_core.formats.ultrasound_frames import Frame
from renal_core.us_phantom import us_phantom

RATE, VIEWERS = 30, 4
WARM_UP_SECONDS, SECONDS = 1, 8

_FRAME = f"{FRAME_SIDE} × {FRAME_SIDE}"


def frames(run):
    files = {n: inputs.ultrasound(run, n) for n in run.sizes(1, 150)}
    with served(inputs.study(run, [])) as client:
        for length, path in files.items():
            title = f"Clip of {length} such frames" if length > 1 else f"Frame, {_FRAME}"
            yield segment_row(run, client, title, path, "us_kidney", http=_uploading(client, path))
        with browser_page() as page:
            yield run.row(
                "Open the live page, and outline a file", f"Frame, {_FRAME}",
                browser=_playing(page, client, files[1]),
            )  # fmt: skip
        yield _stream(client, 1 if run.quick else SECONDS)


def _uploading(client, path):
    return lambda: client.post("/infer/us_kidney", upload("file", path))


def _playing(page, client, path):
    rooms = count()

    def play():
        visit(page, client.url(f"/live?room=room{next(rooms)}"))
        page.locator("#sources option").first.wait_for(state="attached")
        page.set_input_files("#file", path)
        page.locator("#confirm:enabled").wait_for()

    return play


def _stream(client, seconds):
    pictures = (us_phantom("coronal", seed, (FRAME_SIDE,) * 2)[0] for seed in range(8))
    jpegs = [jpeg_of(Frame(picture)) for picture in pictures]
    address = client.url("/live/rooms/stream").replace("http", "ws")
    delays_ms = 1000 * asyncio.run(_delays(address, jpegs, seconds))
    middle, high = np.nanpercentile(delays_ms, (50, 95))
    return (
        f"Of {delays_ms.shape[1]} frames pushed at {RATE} a second, "
        f"{100 * np.mean(delays_ms < 100):.1f} % reached {VIEWERS} viewers within 100 ms, "
        f"while one more viewer never read. Push to delivery took {middle:.0f} ms, "
        f"and 95 % under {high:.0f} ms."
    )


async def _delays(address, jpegs, seconds):
    """By viewer and frame; NaN for a frame that never came."""
    total = (WARM_UP_SECONDS + seconds) * RATE
    pushes, arrivals = np.zeros(total), np.full((VIEWERS, total), np.nan)
    viewers = [asyncio.create_task(_watch(address, row)) for row in arrivals]
    async with (
        connect(f"{address}/watch", proxy=None, close_timeout=0),
        connect(f"{address}/push", proxy=None) as socket,
    ):
        await socket.recv()
        start = time.perf_counter()
        for at in range(total):
            await asyncio.sleep(start + at / RATE - time.perf_counter())
            pushes[at] = time.perf_counter()
            await socket.send(pack({"id": at, "mm_per_px": 0.4}, jpegs[at % len(jpegs)]))
        await asyncio.sleep(0.5)
    for viewer in viewers:
        viewer.cancel()
    return (arrivals - pushes)[:, WARM_UP_SECONDS * RATE :]


async def _watch(address, arrivals):
    async with connect(f"{address}/watch?window=2", proxy=None) as socket:
        async for message in socket:
            if isinstance(message, bytes):
                arrivals[json.loads(split(message)[0])["id"]] = time.perf_counter()
                await socket.send("next")
