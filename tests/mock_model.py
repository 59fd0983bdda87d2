"""A mock of a model API with faults that can be switched on. It counts one token for each word of its prompt."""

import json
from dataclasses import dataclass, field

from proxy_setup import CHAT, Mock, event

ARGUMENTS = '{"city": "Paris", "hour": 15}'
CALL = {"index": 0, "id": "c1", "type": "function", "function": {"name": "get_weather", "arguments": ARGUMENTS}}
CALL_TEXT = f'<tool_call>\n{{"name": "get_weather", "arguments": {ARGUMENTS}}}\n</tool_call>'


@dataclass
class MockModel:
    mock: Mock
    models: list = field(default_factory=lambda: [{"id": "m", "owned_by": "someone"}])
    pages: dict = field(default_factory=dict)  # The answers to other paths: a value, or a function of the body.
    drops: tuple = ()  # Any of "tools", "tool" (the results) and "reasoning".
    context: int = 10**6
    cuts: bool = False
    counts: bool = True

    def __post_init__(self):
        self.url, self.mock.answer = self.mock.url, self.answer

    @property
    def posted(self):
        return [(target, json.loads(body)) for method, target, _, body in self.mock.seen if method == "POST"]

    @property
    def chats(self):
        return [body for target, body in self.posted if target == CHAT]

    def prompt(self, body):
        parts = [json.dumps(body["tools"], indent=1)] if body.get("tools") and "tools" not in self.drops else []
        for message in body["messages"]:
            reasoning = "" if "reasoning" in self.drops else message.get("reasoning_content", "")
            content = "" if message["role"] in self.drops else message.get("content") or ""
            parts += [message["role"], reasoning, content, json.dumps(message.get("tool_calls", ""))]
        return " ".join(parts)

    def message(self, body):
        """What the model and the server's parser make of a request. Tests replace this."""
        is_asked = body.get("tools") and "tools" not in self.drops and body["messages"][-1]["role"] == "user"
        return {"content": None, "tool_calls": [CALL]} if is_asked else {"content": "It is sunny."}

    def answer(self, request):
        body, path = json.loads(request.body or "{}"), request.path
        if path in self.pages:
            request.reply(self.pages[path](body) if callable(self.pages[path]) else self.pages[path])
        elif path == "/v1/models":
            request.reply({"object": "list", "data": self.models})
        elif path == CHAT:
            self.chat(request, body)
        else:
            request.reply({"error": {"message": "Not Found"}}, 404)

    def chat(self, request, body):
        size = len(self.prompt(body).split())
        if size > self.context and not self.cuts:
            words = (
                f"This model's maximum context length is {self.context} tokens. However, you requested {size} tokens."
            )
            return request.reply({"error": {"message": words}}, 400)
        message = {"role": "assistant", **self.message(body)}
        finish = message.pop("finish", "tool_calls" if "tool_calls" in message else "stop")
        extra = {"logprobs": message.pop("logprobs")} if "logprobs" in message else {}
        if body.get("stream"):
            return request.stream([event(message, **extra), event({}, finish), b"data: [DONE]\n\n"])
        usage = {"usage": {"prompt_tokens": min(size, self.context)}} if self.counts else {}
        choice = {"index": 0, "message": message, "finish_reason": finish, **extra}
        return request.reply({"id": "r1", "model": body["model"], "choices": [choice], **usage})


def with_raw(message, text):
    return message | {"logprobs": {"content": [{"token": text}]}}


def found(report, *, notes=False):
    return [finding["kind"] for finding in report["findings"] if (finding["severity"] == "note") == notes]
