"""`check URL`: asks a running server, and gives its replies to the usual checks.

`endpoint` speaks HTTP, and `about` reads what a server says about itself. `session` turns a request into a checked
generation, with the raw text from `raw_text`. The requests come from `builtin` or from `user_requests`.
The proxy shares `endpoint`, `about` and `raw_text`.
"""

# The steps of the built-in run that have a generation, by the id of that generation.
STEP_NAMES = {
    "call": "Tool call",
    "call-streamed": "Tool call, streamed",
    "result": "Answer to a result",
    "result-streamed": "Answer to a result, streamed",
    "long-prompt": "Context for an agent",
}
