"""Arguments in tags: pairs of a key and a bare value, or nested elements. This is not XML: values are not escaped."""

from dataclasses import dataclass
from typing import Any, Final

from unrender.engine.emitter import MAX_FAILED_SEARCHES
from unrender.engine.faults import MAX_DEPTH, Broken, CutOff, too_deep, unexpected
from unrender.engine.readers.bodies.literals import read_json
from unrender.engine.readers.call import OpenCall, unescaped
from unrender.engine.scan.patterns import MORE, NOTHING, Choice, Rule
from unrender.engine.scan.scanner import Reader
from unrender.engine.values.bare import BareValue, typed
from unrender.engine.values.nested import discard, report_repeated
from unrender.engine.values.strings import Write
from unrender.text.json_text import quoted
from unrender.tools import STRING, Types, declared_types, item_schemas, member_schemas

_ITEM: Final = "item"


def read_tags(call: OpenCall) -> Reader[None]:
    emitter, syntax = call.emitter, call.syntax
    scanner = emitter.scanner
    keys = call.keys
    _take_usual_arguments(call, keys)
    while (rule := scanner.match(syntax.tags.next_argument)) is MORE:
        yield
    if rule.kind == "json":
        scanner.accept(rule)
        if rule.tolerated:
            emitter.report("nonstandard-form", "the arguments are JSON, not tags", call.start)
        yield from read_json(call)
        return
    while rule.kind == "argument":
        key = take_argument(call, rule)
        start = scanner.offset
        repeated = key in keys
        if not repeated:
            emitter.write(f"{', ' if keys else '{'}{quoted(key)}: ")
            keys.add(key)
        types = call.types(key, scanner.captured(rule, "type"))
        rule = yield from read_bare(call, rule, key, types, discard if repeated else emitter.write)
        if repeated:
            report_repeated(emitter, key, start)
    if not keys and syntax.has_bare_name and " " in emitter.name and emitter.name not in (emitter.tools or ()):
        raise Broken("there is only prose between its markers")
    close_body(call, rule, bool(keys))
    emitter.write("}" if keys else "{}")


def _take_usual_arguments(call: OpenCall, keys: set[str]) -> None:
    emitter, tags = call.emitter, call.syntax.tags
    usual, framed = tags.usual_argument, tags.framed
    scanner, typed_on_wire = emitter.scanner, "type" in usual.groupindex
    while (found := usual.match(scanner.text, scanner.pos)) and (key := found["key"].strip()) not in keys:
        text = found["value"][1:-1] if framed else found["value"]
        types = call.types(key, found["type"] if typed_on_wire else None)
        if types is STRING:
            value = quoted(text)
        else:
            scanner.pos = found.end("value") - framed
            value = typed(emitter, key, types, text, scanner.base + found.start("value"))
        emitter.write(f"{', ' if keys else '{'}{quoted(key)}: {value}")
        keys.add(key)
        scanner.pos = found.end()


def take_argument(call: OpenCall, rule: Rule) -> str:
    """Consume the tag that opens an argument, and return its key."""
    scanner = call.emitter.scanner
    start = scanner.offset
    key = scanner.found[rule.groups["key"]].strip()
    scanner.accept(rule)
    if rule.tolerated:
        code = "repaired-value" if rule.pattern in call.syntax.tags.garbled else "nonstandard-form"
        call.emitter.report(code, f"the tags around `{key}` differ from those that the chat template writes", start)
    return unescaped(key) if call.syntax.calls.escaped_keys else key


def read_bare(call: OpenCall, opener: Rule, key: str, types: Types | None, write: Write) -> Reader[Rule]:
    """Read a value and its closer. Return the rule that matches next, which proves that the value ended."""
    emitter, calls, tags = call.emitter, call.syntax.calls, call.syntax.tags
    scanner, ends = emitter.scanner, tags.value_end
    start = scanner.offset
    if calls.verbatim_open:
        while (rule := scanner.match(tags.verbatim_open)) is MORE:
            yield
        if rule is not NOTHING:
            scanner.accept(rule)
            ends, types = tags.verbatim_end, STRING if types is None or "string" in types else types
    value = BareValue(emitter, key, types, write)
    framing_due, framed = opener.value or calls.optional_framing, tags.framed
    while True:
        end = scanner.search(ends)
        text = scanner.run
        if end is NOTHING:
            raise CutOff
        if end.kind == "key":
            text = text or (yield from _read_inner_key(call, end))  # Emit the text before the key first.
            end = NOTHING if text else end
        if end is not MORE and end is not NOTHING:
            size = scanner.found.end() - scanner.pos if end.kind in ("close", "garbled") else 0
            closed_key = scanner.captured(end, "key") if size else None
            while (following := scanner.match(tags.next_argument, size)) is MORE:
                if text:
                    break
                yield
            if following is MORE:  # Emit the text before the closer first.
                end = MORE
            elif following is NOTHING or following.kind == "json" or closed_key not in (None, key):
                text += scanner.text[scanner.pos]
                scanner.pos += 1
                end = NOTHING
        if framing_due and text:
            framing_due, framed = False, text[0] == "\n"
            text = text[framed:]
        if text:
            value.add(text)
        if end is MORE:
            if value.streaming and write is emitter.write and not framing_due:
                emitter.passthrough = tags.passthrough
            yield
        elif end is not NOTHING:
            break
    if not size and opener.tolerated and scanner.offset == start:
        raise Broken(f"`{key}` has no value")
    if size and end.value and calls.optional_framing and not framed:
        value.add("\n")
        scanner.pos, size = scanner.pos + 1, size - 1
    value.close()
    scanner.pos += size
    if end.kind in ("unclosed", "key"):
        emitter.report("missing-closer", f"the value of `{key}` is not closed", start)
    elif end.kind == "garbled":
        emitter.report("repaired-value", f"the closing tag of `{key}` is repeated, or followed by an escape", start)
    elif end.tolerated or (tags.framed and not end.value) or (framed != tags.framed and not opener.tolerated):
        emitter.report("nonstandard-form", f"the newlines around `{key}` differ from the chat template's", start)
    return following


def _read_inner_key(call: OpenCall, rule: Rule) -> Reader[str]:
    """Read a key's opener inside a value. Return the text consumed, or "" if the value lacks its closer."""
    emitter, tags = call.emitter, call.syntax.tags
    scanner = emitter.scanner
    key, size = scanner.found[rule.groups["key"]].strip(), scanner.found.end() - scanner.pos
    while emitter.failed_searches < MAX_FAILED_SEARCHES:
        if (closer := _outer_closer(tags.nesting, scanner.text, scanner.pos)) >= 0:
            start, scanner.pos = scanner.pos, closer - (scanner.text[closer - 1] == "\n")
            return scanner.text[start : scanner.pos]
        if scanner.done:
            emitter.failed_searches += 1
            break
        yield
    declared = call.parameters.get("properties")
    is_new_key = key not in call.keys and (not isinstance(declared, dict) or not declared or key in declared)
    if rule.value:  # At the start of a line, this is how the template writes a key.
        is_next = is_new_key or tags.framed
    else:
        while scanner.pos + size == len(scanner.text) and not scanner.done:
            yield
        before, after = scanner.behind()[-1:], scanner.text[scanner.pos + size : scanner.pos + size + 1]
        is_next = is_new_key and not tags.framed and not (before in " `" and after in " `.,")
    if is_next:
        return ""
    scanner.pos += size
    return scanner.text[scanner.pos - size : scanner.pos]


def _outer_closer(nesting: Choice, text: str, pos: int) -> int:
    """Find the first closer from `pos` on that has no opener. Return its offset, or -1."""
    depth = 0
    for found in nesting.complete.finditer(text, pos):
        depth += nesting.rules[found.lastindex or 0].value
        if depth < 0:
            return found.start()
    return -1


def close_body(call: OpenCall, rule: Rule, has_values: bool) -> None:
    """End a body of tags. `rule` matched after the last argument; unless it is the closer, that is missing."""
    scanner = call.emitter.scanner
    if rule.kind == "close":
        start = scanner.offset
        scanner.accept(rule)
        call.closed = True
        if rule.tolerated:
            call.emitter.report("nonstandard-form", "the closing marker differs from the chat template's", start)
    elif rule.kind == "end":
        stopped = has_values or call.model_stopped
        if scanner.finish == "length" or not stopped:
            raise CutOff
        if call.syntax.calls.close and not call.doubtful:
            call.emitter.report(
                "missing-closer", "the text ends after a complete value, but the call is not closed", call.start
            )
    elif rule.kind != "section" and not (rule.kind == "next-call" and has_values):
        raise unexpected(scanner, call.syntax.tags.next_argument, "an argument or the call's closing marker")


@dataclass(slots=True)
class _Element:
    key: str
    start: int
    schemas: list[Any]
    write: Write
    keys: set[str] | None  # None in a list.
    children: int = 0


def read_elements(call: OpenCall) -> Reader[None]:
    emitter, choice, root = call.emitter, call.syntax.tags.next_argument, call.parameters
    scanner = emitter.scanner
    stack = [_Element("", call.start, [root], emitter.write, set())]
    emitter.write("{")
    while (rule := scanner.match(choice)) is MORE:
        yield
    while rule.kind == "argument" or len(stack) > 1:
        parent = stack[-1]
        if rule.kind == "argument":
            opener, element = rule, _open(call, parent, take_argument(call, rule))
            types = declared_types(element.schemas, root)
            while (rule := scanner.match(choice)) is MORE:
                yield
            if rule.kind == "argument" and types != STRING:
                if len(stack) > MAX_DEPTH:
                    raise too_deep()
                is_list = scanner.captured(rule, "key") == _ITEM and not (
                    types and "array" not in types and "object" in types
                )
                element.keys = None if is_list else set()
                element.write("[" if is_list else "{")
                stack.append(element)
                continue
            container = types and "string" not in types and next((t for t in types if t in ("array", "object")), None)
            if not (container and _closes(call, rule, element)):
                rule = yield from read_bare(call, opener, element.key, types, element.write)
                _closed(call, parent, element)
                continue
            element.write("[]" if container == "array" else "{}")
        elif _closes(call, rule, parent):
            element = stack.pop()
            element.write("]" if element.keys is None else "}")
        else:
            close_body(call, rule, has_values=False)
            raise Broken(f"the element `{parent.key}` is not closed")
        scanner.accept(rule)
        _closed(call, stack[-1], element)
        while (rule := scanner.match(choice)) is MORE:
            yield
    close_body(call, rule, has_values=bool(stack[0].children))
    emitter.write("}")


def _open(call: OpenCall, parent: _Element, key: str) -> _Element:
    comma = ", " if parent.children else ""
    if parent.keys is None:
        if key != _ITEM:
            raise Broken(f"the list `{parent.key}` holds the element `{key}`")
        schemas, write = item_schemas(parent.schemas, parent.children, call.parameters), parent.write
        write(comma)
    else:
        schemas = member_schemas(parent.schemas, key, call.parameters)
        write = discard if key in parent.keys else parent.write
        write(f"{comma}{quoted(key)}: ")
        parent.keys.add(key)
    parent.children += 1
    return _Element(key, call.emitter.scanner.offset, schemas, write, None)


def _closes(call: OpenCall, rule: Rule, element: _Element) -> bool:
    return rule.kind == "nested-close" and call.emitter.scanner.captured(rule, "key") == element.key


def _closed(call: OpenCall, parent: _Element, element: _Element) -> None:
    if element.write is not parent.write:
        report_repeated(call.emitter, element.key, element.start)
