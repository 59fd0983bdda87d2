"""`unrender proxy` between a client and a mock server, all on loopback. Times here are wall-clock times."""

import asyncio
import json
import re
import signal
import subprocess
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from statistics import median, quantiles
from typing import Any

from aiohttp import ClientSession, TCPConnector, web

from .programs import UNRENDER
from .report import duration, table
from .run import BenchmarkRun

_STREAMS, _CHUNKS, _REQUESTS, _LEAKED_CHARACTERS = 200, 100, 10_000, 50_000
_LEAK_START, _LEAK_END = '<tool_call>\n{"name": "read", "arguments": {"text": "', '"}}\n</tool_call>'
_TOOLS = [{"type": "function", "function": {"name": "read", "parameters": {"type": "object"}}}]


async def _generate(request: web.Request) -> web.StreamResponse:
    """Each chunk holds the request's seed, its own number and the time at which it left."""
    body = await request.json()
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    for number in range(1, body["max_tokens"] + 1):
        await asyncio.sleep(body["pause"])
        text = f"{body['seed']}:{number}@{time.perf_counter():.7f} "
        if body["leak"]:
            text = _LEAK_START * (number == 1) + text + "x" * body["leak"] + _LEAK_END * (number == body["max_tokens"])
        choice: dict[str, Any] = {"delta": {"role": "assistant", "content": text}}
        choice["finish_reason"] = "stop" if number == body["max_tokens"] else None
        if body.get("logprobs"):
            choice["logprobs"] = {"content": [{"token": text, "logprob": 0, "bytes": list(text.encode())}]}
        chunk = {"id": f"r{body['seed']}", "choices": [choice]}
        await response.write(f"data: {json.dumps(chunk)}\n\n".encode())
    return response


class _Setup:
    def __init__(self, session: ClientSession, direct: str, proxied: str, pid: int, records: Path) -> None:
        self.direct, self.proxied = direct, proxied
        self._session, self._pid, self._records = session, pid, records

    async def ask(self, url: str, seed: int, chunks: int, pause: float) -> tuple[str, list[float]]:
        """Return the received text, and the time that each chunk took."""
        messages = [{"role": "user", "content": "Go on. " * 300}]
        body = {"messages": messages, "tools": _TOOLS, "stream": True}
        body |= {"seed": seed, "max_tokens": chunks, "pause": pause, "leak": 0}
        texts, delays = [], []
        async with self._session.post(f"{url}/v1/chat/completions", json=body) as reply:
            async for line in reply.content:
                now = time.perf_counter()
                if line.strip():
                    texts.append(json.loads(line[5:])["choices"][0]["delta"]["content"])
                    delays.append(now - float(texts[-1].partition("@")[2]))
        return "".join(texts), delays

    async def ask_for_leak(self, size: int) -> bool:
        """Return whether a leaked call with about that many characters came as a real call."""
        body = {"messages": [], "tools": _TOOLS, "stream": True, "seed": 0}
        body |= {"max_tokens": _CHUNKS, "pause": 0.05, "leak": size // _CHUNKS}
        async with self._session.post(f"{self.proxied}/v1/chat/completions", json=body) as reply:
            return b'"finish_reason":"tool_calls"' in await reply.read()

    async def recorded(self, count: int) -> list[bytes]:
        deadline = time.monotonic() + 60
        while (written := self._records.read_bytes()).count(b"\n") < count and time.monotonic() < deadline:
            await asyncio.sleep(0.2)
        return written.splitlines()

    def megabytes(self) -> float:
        return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(self._pid)])) / 1024


@asynccontextmanager
async def _set_up(run: BenchmarkRun, *options: str) -> AsyncIterator[_Setup]:
    app = web.Application()
    app.router.add_post("/v1/chat/completions", _generate)
    await (runner := web.AppRunner(app)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
    direct, records = f"http://127.0.0.1:{runner.addresses[0][1]}", run.write("calls.jsonl", [])
    command = [UNRENDER, "proxy", direct, "--port", "0", *options]
    with records.open("wb") as output, subprocess.Popen(command, stdout=output, stderr=subprocess.PIPE) as process:
        try:
            assert process.stderr
            proxied = re.findall(r"http://[\d.:]+", process.stderr.readline().decode())[0]
            async with ClientSession(connector=TCPConnector(limit=0)) as session:
                yield _Setup(session, direct, proxied, process.pid, records)
        finally:
            process.send_signal(signal.SIGINT)
            process.communicate()
            await runner.cleanup()


async def _latency(run: BenchmarkRun, *options: str) -> list[object]:
    async with _set_up(run, *options) as setup:
        direct: list[float] = []
        proxied: list[float] = []
        for seed in range(run.scaled(20)):
            for url, delays in ((setup.direct, direct), (setup.proxied, proxied)):
                delays += (await setup.ask(url, seed, _CHUNKS, 0.002))[1]
    added = median(proxied) - median(direct)
    verdict = f"{duration(added)}, {'met' if added < 0.001 else '**missed**'}"
    slowest = (duration(quantiles(delays, n=100)[-1]) for delays in (direct, proxied))
    return [" ".join(["proxy", *options]), duration(median(direct)), duration(median(proxied)), verdict, *slowest]


async def _many_at_once(run: BenchmarkRun, *options: str) -> list[object]:
    async with _set_up(run, *options) as setup:
        replies = await asyncio.gather(*(setup.ask(setup.proxied, seed, _CHUNKS, 0.05) for seed in range(_STREAMS)))
        records = {record["request"]["seed"]: record for record in map(json.loads, await setup.recorded(_STREAMS))}
    whole = recorded = 0
    for seed, (text, _) in enumerate(replies):
        whole += re.findall(r"(\S+)@", text) == [f"{seed}:{number}" for number in range(1, _CHUNKS + 1)]
        recorded += seed in records and records[seed]["server_message"]["content"] == text
    delay = median(delay for _, delays in replies for delay in delays)
    return [" ".join(["proxy", *options]), f"{whole} of {_STREAMS}", f"{recorded} of {_STREAMS}", duration(delay)]


async def _memory(run: BenchmarkRun) -> list[list[object]]:
    rows: list[list[object]] = []
    async with _set_up(run) as setup:
        step = run.scaled(_REQUESTS // 50) * 10
        for done in range(10, 5 * step + 1, 10):
            await asyncio.gather(*(setup.ask(setup.proxied, seed, 10, 0) for seed in range(done - 10, done)))
            if done % step == 0:
                rows.append([f"{done:,}", f"{len(await setup.recorded(done)):,}", f"{setup.megabytes():.1f} MB"])
    return rows


async def _held_calls(run: BenchmarkRun) -> list[list[object]]:
    rows: list[list[object]] = []
    async with _set_up(run, "--repair") as setup:
        for number in range(1, 5):
            asking = asyncio.gather(*(setup.ask_for_leak(_LEAKED_CHARACTERS) for _ in range(_STREAMS)))
            most = 0.0
            while not (await asyncio.wait([asking], timeout=0.25))[0]:
                most = max(most, setup.megabytes())
            await setup.recorded(number * _STREAMS)
            rows.append([number, f"{sum(asking.result())} of {_STREAMS}", f"{max(most, setup.megabytes()):.1f} MB"])
    return rows


def proxy(run: BenchmarkRun) -> None:
    modes: list[tuple[str, ...]] = [(), ("--raw",), ("--repair",)]
    table(
        "Proxy: a chunk's way to the client",
        "Streams of a chunk every 2 ms, in turns with and without the proxy. Wall-clock time, from send to receipt.",
        ["Command", "Median, direct", "Median, proxied", "Added (< 1 ms)", "99%, direct", "99%, proxied"],
        (asyncio.run(_latency(run, *options)) for options in modes),
    )
    table(
        "Proxy: many streams at once",
        f"{_STREAMS} streams of {_CHUNKS} chunks, 20 chunks a second each. Every chunk names its stream and its place.",
        ["Command", "Received whole", "Recorded as received", "Median time of a chunk"],
        (asyncio.run(_many_at_once(run, *options)) for options in modes),
    )
    method = "Requests of 2 kB with replies of 10 chunks, 10 at a time."
    table("Proxy: memory", method, ["Requests", "Records", "Resident memory"], asyncio.run(_memory(run)))
    table(
        "Proxy: memory while calls are held",
        f"Rounds of {_STREAMS} streams with --repair. Each is a leaked call of {_LEAKED_CHARACTERS:,} characters.",
        ["Round", "Repaired", "Most resident memory"],
        asyncio.run(_held_calls(run)),
    )
