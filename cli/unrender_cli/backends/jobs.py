"""Builds the job for a worker: how a user would start the engine, and the request. `adapters.run_job` reads it."""

import unrender
from unrender.text.markers import MARKER
from unrender_cli.backends.adapters.tokenizer import keep_whole
from unrender_cli.backends.exchange import Exchange, chat_template_of
from unrender_cli.backends.requests import Api, conversation, offer
from unrender_cli.core.lookup import Object
from unrender_cli.core.options import Settings
from unrender_cli.parsing.parsed import Parsed

_PLAIN_THINK_TAGS = "deepseek_r1"  # The format whose reasoning parsers read only `<think>` and `</think>`.
_TEST_TOOLS = [{"type": "function", "function": {"name": "f", "parameters": {"type": "object", "properties": {}}}}]


def engine_job(engine: str, case: Parsed, chunks: list[str] | None, settings: Settings) -> Object:
    exchange = Exchange(case)
    request, raw = exchange.openai_request(settings), exchange.text
    api = request.api or Api.CHAT
    body = {"model": "model"} | ({"max_tokens": 64_000} if api is Api.ANTHROPIC else {})
    server = {
        "api": api,
        "test_body": body | conversation(api, "Hello.") | offer(api, _TEST_TOOLS),
        "format": exchange.format.name,
        "setup": _setup(exchange, settings),
        **_parser_choices(engine, exchange, settings),
    }
    if chunks is not None:
        chunks = keep_whole(exchange.without_end(chunks), exchange.markers if exchange.suffix else ())
    body |= conversation(api, "Hello.", request.history) | offer(api, exchange.tools) | request.options
    stops = request.options.get("stop") or request.options.get("stop_sequences")
    is_stopped = any(isinstance(stop, str) and stop in raw for stop in (stops if isinstance(stops, list) else [stops]))
    omitted = [*request.omitted, *["the stop string that is in the text"] * is_stopped]
    return {"server": server, "body": body, "omitted": omitted, "raw": raw, "chunks": chunks}


def _parser_choices(engine: str, exchange: Exchange, settings: Settings) -> Object:
    """List the parsers that the worker may choose, best first. `probe` is the text that tests a reasoning parser."""
    spec, thinking, opener, closer = exchange.format.spec, exchange.thinking, exchange.opener, exchange.closer
    named_reasoning_parser = exchange.case.generation.server.reasoning_parser
    tool_parsers, reasoning_parsers = exchange.parser_names(engine)
    tool_parsers = [*exchange.own_tool_parser(engine), *tool_parsers]
    tags = [opener.strip(), closer.strip(), *(layout.text.strip() for layout in spec.content.open)]
    is_switched_off = exchange.request.thinking is False and named_reasoning_parser != ""
    can_reason = thinking or (is_switched_off and bool(closer) and not settings.is_exact)
    if spec.calls and not (tool_parsers or settings.tool_parsers):
        reasoning_parsers = []  # Without a tool parser, the result would look like a lost call.
    elif tool_parsers and not (can_reason or spec.messages.open or any(tag and tag in exchange.text for tag in tags)):
        reasoning_parsers = []  # As for a model that does not reason.
    elif thinking and opener.strip() == "<think>" and not spec.content.open:
        reasoning_parsers += unrender.get_format(_PLAIN_THINK_TAGS).engine_names(engine)[1]
    probe = f"{'' if exchange.in_reasoning else opener}Hm.{closer}Hello." if thinking and closer else ""
    return {
        "tool_parsers": [name for name in settings.tool_parsers or tool_parsers if name != "none"],
        "reasoning_parsers": [name for name in settings.reasoning_parsers or reasoning_parsers if name != "none"],
        "needs_reasoning_parser": thinking or bool(can_reason and named_reasoning_parser),
        "probe": None if settings.reasoning_parsers else probe,
    }


def _setup(exchange: Exchange, settings: Settings) -> Object:
    """Return the fields of `adapters.base.Setup`."""
    case = exchange.case
    setup = {
        "tools": _TEST_TOOLS if exchange.tools else [],
        "markers": exchange.markers,
        "special_tokens": [marker for marker, is_special in exchange.added_tokens.items() if is_special],
        "marker_suffix": exchange.suffix,
        "prompt": exchange.engine_prompt,
        "thinking": exchange.thinking,
        "template_switches": exchange.default_switches(settings),
        "in_reasoning": exchange.in_reasoning,
        "finish": case.generation.finish or "stop",
    }
    if settings.is_exact:
        prompt, template = case.generation.request.prompt or "", chat_template_of(case, may_fetch=False)
        setup |= {"prompt": prompt, "markers": [*exchange.markers, *MARKER.findall(prompt)], "chat_template": template}
    return setup
