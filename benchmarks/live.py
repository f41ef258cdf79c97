"""Live ultrasound: one frame's cost, then 30 frames a second to four viewers of a real server.

``python -m benchmarks.live --minutes 10``. The pusher and the viewers run in this process, on the
same machine as the server.
"""

import argparse
import asyncio
import json
import tempfile
import time

import numpy as np
import psutil
from websockets.asyncio.client import connect

from renal.api import load_segmenter
from renal.live.packets import jpeg_of, pack, split
from renal_core.formats.ultrasound_frames import Frame
from renal_core.measurements.ultrasound import section_of
from renal_core.us_phantom import us_phantom
from tests.support.server import serving

SIDE, RATE, VIEWERS = 512, 30, 4
WARM_UP_SECONDS = 3


def time_one_frame(pictures, repeats):
    segmenter, rows = load_segmenter("us_kidney"), []
    for frame in pictures * repeats:
        start = time.perf_counter()
        label, confidence = segmenter.outline(frame)
        masked = time.perf_counter()
        found = section_of(label, (0.4, 0.4), frame, confidence)
        rows.append([masked - start, time.perf_counter() - masked, found is not None])
    mask, callipers, found = np.array(rows[len(pictures) :]).T
    print(f"{SIDE}² frame, ms      median    95 %   (a kidney in {found.mean():.0%} of frames)")
    for name, seconds in {"mask": mask, "callipers": callipers, "both": mask + callipers}.items():
        print(f"  {name:16}", *(f"{1000 * x:7.1f}" for x in np.percentile(seconds, (50, 95))))


async def watch(address, arrivals):
    async with connect(f"{address}/watch?window=2", proxy=None) as socket:
        async for message in socket:
            if isinstance(message, bytes):
                arrivals[json.loads(split(message)[0])["id"]] = time.perf_counter()
                await socket.send("next")


async def broadcast(server, jpegs, seconds, stalled):
    """When each frame was pushed and reached each viewer, and the server's memory each second."""
    address = server.url.replace("http", "ws") + "/live/rooms/benchmark"
    count, process = round((WARM_UP_SECONDS + seconds) * RATE), psutil.Process(server.process.pid)
    pushes, arrivals, memory = np.zeros(count), np.full((VIEWERS, count), np.nan), []
    viewers = [asyncio.create_task(watch(address, row)) for row in arrivals]
    idle = [await connect(f"{address}/watch", proxy=None, close_timeout=0) for _ in range(stalled)]
    async with connect(f"{address}/push", proxy=None) as socket:
        await socket.recv()
        start = time.perf_counter()
        for at in range(count):
            await asyncio.sleep(start + at / RATE - time.perf_counter())
            pushes[at] = time.perf_counter()
            await socket.send(pack({"id": at, "mm_per_px": 0.4}, jpegs[at % len(jpegs)]))
            if at % RATE == 0:
                memory.append(process.memory_info().rss / 2**20)
        await asyncio.sleep(0.5)
    for viewer in viewers:
        viewer.cancel()
    for socket in idle:
        await socket.close()
    kept = np.s_[..., WARM_UP_SECONDS * RATE :]
    return pushes[kept], arrivals[kept], memory[WARM_UP_SECONDS:]


def report(pushes, arrivals, memory):
    delays = 1000 * (arrivals - pushes)
    print(f"{len(pushes)} frames pushed at {(len(pushes) - 1) / np.ptp(pushes):.1f} a second")
    print(f"  delivered to {VIEWERS} viewers     {np.isfinite(delays).mean():.1%}")
    print(f"  delivered within 100 ms    {(delays < 100).mean():.1%} of all pushed")
    middle, high = np.nanpercentile(delays, (50, 95))
    print(f"  push to delivery, ms       median {middle:.1f}, 95 % {high:.1f}")
    fifths = (f"{np.mean(part):.1f}" for part in np.array_split(memory, min(5, len(memory))))
    print("  server's MiB, by fifths   ", *fifths)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=0.5)
    parser.add_argument("--repeats", type=int, default=40, help="Of each frame, when timed alone.")
    parser.add_argument("--stalled", type=int, default=1, help="Further viewers that never read.")
    asked, views = parser.parse_args(), ("coronal", "transverse") * 4
    pictures = [us_phantom(view, seed, (SIDE, SIDE))[0] for seed, view in enumerate(views)]
    time_one_frame(pictures, asked.repeats)
    jpegs = [jpeg_of(Frame(frame)) for frame in pictures]
    with tempfile.TemporaryDirectory() as studies, serving(studies) as server:
        report(*asyncio.run(broadcast(server, jpegs, 60 * asked.minutes, asked.stalled)))


if __name__ == "__main__":
    main()
