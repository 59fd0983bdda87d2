"""Findings on a server's own errors."""

import pytest

from cli.checks.staging import faults


@pytest.mark.parametrize("error", ["no room", {"code": 500, "message": "no room"}])
def test_a_capture_of_an_error_alone_fails(error, run):
    done = run("check", stdin={"error": error})
    [finding] = done.only["findings"]
    assert (done.status, finding["kind"], finding["examples"][0]["quote"][-7:]) == (1, "server-error", "no room")


@pytest.mark.parametrize(
    ("words", "side"),
    [
        ('[GIN] 2026/03/02 - 14:05:10 | 400 | 3ms | 127.0.0.1 | POST "/api/chat"', "request"),
        ('[GIN] 2026/03/02 - 14:05:10 | 500 | 400ms | 127.0.0.1 | POST "/api/chat"', "server"),
        ('127.0.0.1:400 - "POST /v1/chat/completions HTTP/1.1" 422 Unprocessable Entity', "request"),
        ("done request: POST /v1/chat/completions 127.0.0.1 401", "request"),
        ("HTTP 429: slow down", "server"),
    ],
)
def test_the_status_says_whose_error_it_is(words, side):
    assert faults("", server_notes={"error": words}) == [f"server-error {side}"]


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        ('{"object": "error", "message": "A call\'s id must have 9 characters.", "code": 400}', "server-error request"),
        (
            '{"error": {"code": 500, "message": "Failed to parse tool call arguments as JSON: ?"}}',
            "broken-history request",
        ),
        ('{"error parsing tool call": "invalid character \'x\'"}', "server-error model"),
        ('{"error": {"message": "failed to parse JSON: invalid character \'O\'"}}', "server-error model"),
        ("HarmonyError: Unexpected token 12 while expecting start token 200006", "server-error model"),
        ("Error: Failed to parse input at pos 40: </tool_call>", "server-error server"),
    ],
)
def test_errors_that_clients_get(run, error, expected):
    [finding] = run("check", stdin=error).only["findings"]
    assert f"{finding['kind']} {finding['side']}" == expected
    assert "sound" not in finding["summary"]
