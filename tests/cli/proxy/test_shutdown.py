"""Ending a proxy whose output is read slowly, or not at all."""

import json
import os
import pty
import signal
import time
from contextlib import suppress

import pytest

from proxy_setup import PATIENCE, QUESTION, proxy_to

LONG = QUESTION | {"user": "x" * 100_000}  # More than a pipe holds.


def fill_stderr(proxy):
    descriptor = os.open(f"/proc/{proxy.process.pid}/fd/2", os.O_WRONLY | os.O_NONBLOCK)
    with suppress(BlockingIOError):
        while True:
            os.write(descriptor, b".")
    os.close(descriptor)


def send_and_signal(proxy, number):
    for _ in range(3):
        proxy.send(LONG).read()
    proxy.process.send_signal(number)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_it_and_the_lost_records_are_counted(number, mock):
    with proxy_to(mock.url) as proxy:
        send_and_signal(proxy, number)
        assert proxy.process.wait(PATIENCE) == 128 + number
        assert "the records of 3 calls were not written" in proxy.note()


def test_a_terminal_that_takes_no_output_does_not_keep_it_running(mock):
    ours, theirs = pty.openpty()
    with open(ours), open(theirs), proxy_to(mock.url, "-o", "record", stdout=theirs) as proxy:
        send_and_signal(proxy, signal.SIGTERM)
        assert proxy.process.wait(PATIENCE) == 143


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="needs /proc")
@pytest.mark.parametrize("is_stdout_read", [True, False])
def test_a_blocked_standard_error_does_not_keep_it_running(is_stdout_read, mock):
    with proxy_to(mock.url) as proxy:
        fill_stderr(proxy)
        send_and_signal(proxy, signal.SIGTERM)
        if is_stdout_read:
            assert [proxy.record()["request"] for _ in range(3)] == [LONG] * 3
        assert proxy.process.wait(PATIENCE) == 143


def test_a_slow_reader_gets_every_record(mock):
    with proxy_to(mock.url) as proxy:
        send_and_signal(proxy, signal.SIGTERM)
        output = b""
        for _ in range(7):  # In all, longer than the proxy waits for an output that takes nothing.
            time.sleep(0.4)
            output += proxy.process.stdout.read(4096)
        output += proxy.process.communicate(timeout=PATIENCE)[0]
    assert [json.loads(line)["request"] for line in output.splitlines()] == [LONG] * 3
