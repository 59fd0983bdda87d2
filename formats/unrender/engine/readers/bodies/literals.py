"""Bodies that are one literal: arguments in JSON, Gemma's or Python's syntax, or a JSON object with the name too."""

import json
from collections.abc import Callable
from functools import partial
from typing import Final

from unrender.diagnostics import Severity
from unrender.engine.faults import Broken, NoCall, unexpected
from unrender.engine.readers.call import OpenCall
from unrender.engine.scan.patterns import MORE, NOTHING
from unrender.engine.scan.scanner import Reader
from unrender.engine.values.bare import typed
from unrender.engine.values.nested import as_arguments, read_complete, read_key, read_value, report_repeated, take_key
from unrender.engine.values.strings import Write
from unrender.text.json_text import loads
from unrender.tools import argument_types, is_parameters_schema

_USUAL_ARGUMENTS_KEYS: Final = ("arguments", "parameters")


def read_nothing(call: OpenCall) -> Reader[None]:
    call.emitter.write("{}")
    yield from ()


def read_keywords(call: OpenCall) -> Reader[None]:
    call.emitter.scanner.pos += len("(")
    return read_value(call.emitter, call.syntax.dialect, call.emitter.write, inside="]", arguments=")")


def read_json(call: OpenCall, write: Write | None = None, inside: str = "") -> Reader[None]:
    """Read a JSON object of arguments. `inside` is "}" if the arguments are a member of an object."""
    emitter, dialect = call.emitter, call.syntax.dialect
    scanner, write = emitter.scanner, write or emitter.write
    while (rule := scanner.match(dialect.value)) is MORE:
        yield
    if rule.kind == "open" and rule.value == "}":
        scanner.accept(rule)
        retyper = partial(_retyper, call) if call.syntax.calls.typed_strings else None
        yield from read_value(emitter, dialect, write, inside, "}", retyper)
    elif not inside and (_ends_the_call(call) if rule.kind == "marker" else rule is NOTHING and call.model_stopped):
        emitter.report("nonstandard-form", "the call has no arguments object", call.start)
        write("{}")
    elif inside or (rule is not NOTHING and scanner.found[0].lstrip().startswith('"')):
        start, pieces = scanner.offset, list[str]()
        yield from read_value(emitter, dialect, pieces.append, inside)
        write(_unwrapped(call, "".join(pieces), start))
    elif rule.kind == "marker" or (rule.kind == "word" and scanner.finish != "length"):
        raise Broken("expected the arguments")
    else:
        raise unexpected(scanner, dialect.value, "the arguments")


def _ends_the_call(call: OpenCall) -> bool:
    """Whether the matched marker is the call's own closer. After another marker, arguments may be missing."""
    closer = call.syntax.closers_between_calls.first(call.emitter.scanner.found[0])
    return not call.syntax.calls.close or (closer is not None and closer.kind == "close")


def _unwrapped(call: OpenCall, value: str, start: int) -> str:
    arguments, diagnostics = as_arguments(value)
    call.emitter.report("nonstandard-form", "the arguments are not written as an object", start)
    for diagnostic in diagnostics:
        call.emitter.report(diagnostic.code, diagnostic.message, start, diagnostic.text, diagnostic.severity)
    return arguments


def _retyper(call: OpenCall, key: str) -> Callable[[str, int], str] | None:
    types = call.types(key)
    return None if types is None or "string" in types else partial(typed, call.emitter, key, types)


def read_object(call: OpenCall) -> Reader[None]:
    emitter, calls, dialect = call.emitter, call.syntax.calls, call.syntax.dialect
    scanner = emitter.scanner
    depth = 1
    emitter.waiting_from = call.start
    seen: set[str] = set()
    early_arguments: list[str] = []
    try:
        if usual := call.syntax.usual_object.match(scanner.text, scanner.pos):
            scanner.pos = usual.end()
            call.begin(usual[1], None, bool(calls.id_key))
            call.certain, start = True, scanner.offset - len("{")
            yield from read_value(emitter, dialect, emitter.write, "}", "}")
            if call.doubtful:
                _refuse_a_definition(call, calls.arguments_keys[0], start)
            if scanner.text.startswith("}", scanner.pos):
                scanner.pos += 1
                return
            choice, seen = dialect.separator, {"name", "arguments"}
        else:
            scanner.pos = scanner.text.index("{", scanner.pos) + 1
            choice = dialect.key
        while depth:
            while (rule := scanner.match(choice)) is MORE:
                yield
            if rule is NOTHING:
                raise unexpected(scanner, choice, "a key" if choice is dialect.key else "a comma")
            if rule.kind == "comma" or rule.value == "}":
                scanner.accept(rule)
                depth -= rule.value == "}"
                choice = dialect.key if rule.kind == "comma" else dialect.separator
                continue
            if rule.kind in ("close", "marker"):
                if choice is dialect.key or "arguments" not in seen or call.doubtful or rule.value == ")":
                    raise Broken("expected `}`")
                emitter.report("repaired-value", "a `}` is missing", scanner.offset)
                break

            choice, member_start = dialect.separator, scanner.offset
            key = take_key(emitter, rule) if rule.kind == "key" else (yield from read_key(emitter, dialect, rule))
            role = _role(call, key, seen)
            start = scanner.offset
            if role == "wrapper":
                while (rule := scanner.match(dialect.value)) is MORE:
                    yield
                if rule.kind != "open" or rule.value != "}":
                    raise unexpected(scanner, dialect.value, "an object")
                scanner.accept(rule)
                choice, depth = dialect.key, depth + 1
            elif role == "arguments" and role not in seen:
                call.certain = "name" in seen
                if not call.certain:
                    emitter.report("nonstandard-form", "the arguments come before the tool's name", start)
                yield from read_json(call, None if call.certain else early_arguments.append, inside="}")
                if call.doubtful:
                    _refuse_a_definition(call, key, start)
            else:
                pieces: list[str] = []
                yield from read_value(emitter, dialect, pieces.append, inside="}")
                value = "".join(pieces)
                if role in seen and role != "other":
                    report_repeated(emitter, key, start)
                elif role == "name":
                    _begin(call, _text(value, key))
                    emitter.write("".join(early_arguments))
                else:
                    _note_member(call, role, key, value, member_start)
            seen.add(role)
    except Broken as fault:
        fault.depth += depth
        raise
    if "name" not in seen:
        raise Broken("the object has no name")
    if "arguments" not in seen:
        if call.doubtful or "other" in seen:
            raise Broken(f"the object has no `{calls.arguments_keys[0]}`")
        emitter.report("nonstandard-form", "the call has no arguments object", call.start)
        emitter.write("{}")


def _refuse_a_definition(call: OpenCall, key: str, start: int) -> None:
    """Raise NoCall if the value just read is a tool's schema, and not its arguments."""
    text = call.emitter.scanner.since(start) if key == "parameters" else ""
    if "properties" not in text or argument_types(call.parameters, "properties"):
        return
    if is_parameters_schema(loads(read_complete(text, call.syntax.dialect)[0])):
        raise NoCall("the object is a tool definition, not a call")


def _role(call: OpenCall, key: str, seen: set[str]) -> str:
    calls = call.syntax.calls
    if key in calls.name_keys:
        return "name"
    if not calls.name_keys and "name" not in seen:  # The name is the key of the arguments.
        if call.doubtful and call.emitter.tools is None:
            raise Broken("without the list of tools, this cannot be told apart from ordinary JSON")
        _begin(call, key)
        seen.add("name")
        return "arguments"
    if key in calls.arguments_keys:
        return "arguments"
    if key in (calls.id_key, "id"):
        return "id"
    role = "arguments" if key in _USUAL_ARGUMENTS_KEYS else "type" if key == "type" else "other"
    if key == "function" and not seen & {"wrapper", "name", "arguments"}:
        role = "wrapper"
    if role != "other":
        call.emitter.report("nonstandard-form", f"the format has no key `{key}`", call.start)
    elif call.doubtful:
        raise Broken(f"`{key}` is not a valid key of a tool call")
    return role


def _begin(call: OpenCall, name: str) -> None:
    calls = call.syntax.calls
    if not name.strip():
        raise Broken("the name is empty")
    if name in calls.builtin:
        call.builtin = True
        call.emitter.begin(name, calls.id)
    else:
        call.begin(name, call.late_id, id_may_follow=bool(calls.id_key))


def _note_member(call: OpenCall, role: str, key: str, value: str, start: int) -> None:
    emitter = call.emitter
    if role == "id" and (call.syntax.calls.id_key or emitter.index < 0):
        call.late_id = value if value.isdigit() else None if value == "null" else _text(value, key)
    elif role != "type":
        severity: Severity | None = "note" if role == "id" else None
        emitter.report(
            "stray-text", f"the call has the unexpected key `{key}`", start, emitter.scanner.since(start), severity
        )


def _text(value: str, key: str) -> str:
    if not value.startswith('"'):
        raise Broken(f"`{key}` is not a string")
    text: str = json.loads(value) if "\\" in value else value[1:-1]
    return text
