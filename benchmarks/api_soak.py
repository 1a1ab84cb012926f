"""Sends mixed requests to a `serve` process of its own, and reports that process's memory.

Run as `python -m benchmarks.api_soak [--requests N] [flags of serve]`.
"""

import argparse
import asyncio
import json
import random
import statistics
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from typing import Any

import aiohttp
import psutil

CLIENTS = 6  # more than a batch holds, so that some requests queue
TOPICS = ["rain", "sorting", "bread", "primes", "Rome", "cats", "tides", "chess", "jazz", "glass"]
# Each kind of request, with its share of the mix and the status that it should get.
KINDS = {
    "whole": (22, 200),
    "streamed": (22, 200),
    "tool call": (8, 200),
    "typed": (8, 200),
    "left mid-stream": (12, 200),
    "left while waiting": (8, None),
    "malformed": (8, 400),
    "unsupported": (6, 400),
    "too long": (3, 400),
    "too large": (3, 413),
}


def body_of(kind: str, rng: random.Random) -> bytes:
    text = f"Give {rng.randint(2, 99)} facts about {rng.choice(TOPICS)}."
    content = {"too long": text * 3000, "too large": " " * 9 * 2**20}.get(kind, text)
    body: dict[str, Any] = {
        "messages": [{"role": "user", "content": content}],
        "max_tokens": 500 if kind.startswith("left") else rng.randint(2, 12),
        "temperature": rng.choice([0, 0.8]),
        "stream": kind in ("streamed", "left mid-stream"),
        "n": 2 if kind == "unsupported" else 1,
    }
    # A new schema each time, so that whatever is kept for one would pile up.
    schema = {"properties": {f"fact_{rng.randrange(10**6)}": {"type": "string"}}}
    if kind == "typed":
        body["response_format"] = {"type": "json_schema", "json_schema": {"schema": schema}}
    elif kind == "tool call":
        body["tools"] = [{"type": "function", "function": {"name": "note", "parameters": schema}}]
        body["tool_choice"] = "required"
    data = json.dumps(body).encode()
    return data[: rng.randrange(len(data))] if kind == "malformed" else data


async def send(session: aiohttp.ClientSession, kind: str, body: bytes) -> int | None:
    """The status, or None if the client left before there was one."""
    with suppress(TimeoutError):
        async with asyncio.timeout(0.05 if kind == "left while waiting" else None):
            async with session.post("chat/completions", data=aiohttp.BytesPayload(body)) as answer:
                if kind == "left mid-stream":
                    for _ in range(6):
                        await answer.content.readline()
                    answer.close()
                else:
                    await answer.read()
                return answer.status
    return None


async def soak(url: str, server: psutil.Process, requests: int) -> tuple[Counter[str], list[float]]:
    """How each request ended, and the resident megabytes after each."""
    rng = random.Random(0)
    kinds = iter(rng.choices(list(KINDS), [share for share, _ in KINDS.values()], k=requests))
    outcomes: Counter[str] = Counter()
    memory: list[float] = []

    async def client(session: aiohttp.ClientSession) -> None:
        for kind in kinds:
            status = await send(session, kind, body_of(kind, rng))
            outcomes[kind if status == KINDS[kind][1] else f"UNEXPECTED {status}: {kind}"] += 1
            memory.append(server.memory_info().rss / 2**20)

    async with aiohttp.ClientSession(f"{url}/", timeout=aiohttp.ClientTimeout()) as session:
        await asyncio.gather(*(client(session) for _ in range(CLIENTS)))
    return outcomes, memory


def report(outcomes: Counter[str], memory: list[float]) -> None:
    for outcome, count in outcomes.most_common():
        print(f"{count:5} {outcome}")
    step = max(1, len(memory) // 5)
    for start in range(0, len(memory), step):
        part = memory[start : start + step]
        print(
            f"requests {start + 1:4} to {start + len(part):4}: "
            f"median {statistics.median(part):.0f} MB resident, most {max(part):.0f} MB"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=500)
    options, flags = parser.parse_known_args()
    entry = [sys.executable, "-c", "from app.cli.main import main; main()"]
    command = [*entry, "serve", *flags, "--port", "0", "--api-key", ""]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            if not (process.stdout and (url := process.stdout.readline().strip())):
                sys.exit("The server did not start.")
            server, began = psutil.Process(process.pid), time.perf_counter()
            print(f"loaded: {server.memory_info().rss / 2**20:.0f} MB resident")
            report(*asyncio.run(soak(url, server, options.requests)))
            print(f"{time.perf_counter() - began:.0f} s; {server.num_fds()} open files at the end")
        finally:
            process.terminate()


if __name__ == "__main__":
    main()
