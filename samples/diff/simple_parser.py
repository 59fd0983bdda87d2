"""A parser for `--with cmd:`: it reads a record a line, and answers each with a record that has a message."""

import json
import re
import sys

CALL = re.compile(r"<tool_call>(.*?)</tool_call>", re.DOTALL)

for line in sys.stdin:
    reasoning, _, answer = json.loads(line)["raw"].removeprefix("<think>").rpartition("</think>")
    calls = [{"function": json.loads(body)} for body in CALL.findall(answer)]
    message = {"content": CALL.sub("", answer).strip(), "reasoning_content": reasoning.strip(), "tool_calls": calls}
    print(json.dumps({"message": message}), flush=True)
