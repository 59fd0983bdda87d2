"""Infers the `[calls]` table from turns of two calls, each with two arguments.

The names, ids, keys and values in a turn are replaced by symbols, which are characters for private use. The rest of the
text is markup. The text between two calls, or between two arguments, shows which part of the markup repeats.
"""

import re
from collections.abc import Iterator
from itertools import islice

from unrender.message import Call, Message
from unrender.spec import Calls
from unrender.templates import markup
from unrender.templates.probes import IDS, KEYS, NAMES, NUMBER, TEXT, probe_calls
from unrender.templates.turn_markers import Tables, TurnMarkers
from unrender.templates.turns import NAMED_ID, Turns

_NAME, _ID, _KEY, _VALUE, _INDEX, _TYPE, _ANY, _BODY = map(chr, range(0xE000, 0xE008))
_SYMBOLS = {
    **dict.fromkeys(NAMES, _NAME),
    **dict.fromkeys(IDS, _ID),
    **dict.fromkeys(KEYS, _KEY),
    **dict.fromkeys((TEXT, str(NUMBER)), _VALUE),
}
_PROBE_WORD = re.compile("|".join([*_SYMBOLS, r"\b[012]\b"]))
_PLACEHOLDERS = str.maketrans(
    {_NAME: "{name}", _ID: "{id}", _KEY: "{key}", _INDEX: "{index}", _TYPE: "{type}", _ANY: "{any}"}
)
_IGNORED = str.maketrans(dict.fromkeys(_NAME + _ID + _INDEX, _ANY))  # Only the opener of a call can capture these.

_QUOTE = r"""\\?["']"""
_MEMBER = rf"\s*{_QUOTE}{_KEY}{_QUOTE}\s*:\s*{_QUOTE}{_VALUE}{_QUOTE}\s*"
_JSON = re.compile(rf"\{{{_MEMBER},{_MEMBER}\}}")
_MEMBERS = "[^{}]{0,200}"
_FLAT = rf"\{{{_MEMBERS}{_BODY}{_MEMBERS}\}}"
_OBJECT = re.compile(rf'\{{{_MEMBERS}"function"\s*:\s*{_FLAT}{_MEMBERS}\}}|{_FLAT}')  # With OpenAI's wrapper or not.
_PYTHON = re.compile(rf"\(\s*{_KEY}\s*=[^()]{{0,200}}{_VALUE}[^()]{{0,20}}\)")
_GEMMA = re.compile(rf"\{{\s*{_KEY}\s*:\s*(.{{1,40}}){_VALUE}\1\s*,\s*{_KEY}\s*:\s*\1{_VALUE}\1\s*\}}")
_MAX_CANDIDATES = 4


def candidate_tables(turns: Turns, turn_markers: TurnMarkers) -> Iterator[Tables]:
    """Yield the tables that would explain what the template writes, likeliest first."""

    def written(value: object) -> str:
        text = turn_markers.calls_only(turns.attempt(Message(calls=probe_calls(turns.max_calls, value))))
        if turn_markers.messages.open:  # If each call has its own message, one call is enough.
            text = markup.without_end(text.partition(turn_markers.messages.open)[0], turn_markers.messages.close)
        return _PROBE_WORD.sub(lambda found: _SYMBOLS.get(found[0], _INDEX), text)

    for body, text in islice(_bodies(written(TEXT), written(NUMBER), written(f"{TEXT}<&\n{TEXT}")), _MAX_CANDIDATES):
        for wrappers in islice(_wrappers(text, body["body"]), _MAX_CANDIDATES):
            table = wrappers | body | _id_form(turns)
            ordered = {key: table[key] for key in Calls._fields if key in table and _is_set(key, table[key])}
            yield _with_named_id({key: _with_placeholders(value) for key, value in ordered.items()})


def _is_set(key: str, value: object) -> bool:
    return bool(value.strip() if isinstance(value, str) and key != "separator" else value) or key == "name_keys"


def _with_placeholders(value: object) -> object:
    if isinstance(value, list):
        return list(map(_with_placeholders, value))
    return value.translate(_PLACEHOLDERS) if isinstance(value, str) else value


def _id_form(turns: Turns) -> Tables:
    """Find the form of ids. Some templates take only nine characters, the length of the probes' ids."""
    longer = Call.of(NAMES[0], {KEYS[0]: TEXT}, IDS[0] * 2)
    is_written = IDS[0] in turns.attempt(Message(calls=probe_calls()))
    return {"id": "{hash:.9}"} if is_written and longer.id not in turns.attempt(Message(calls=(longer,))) else {}


def _with_named_id(table: Tables) -> Tables:
    form = re.search(r"\b\w+" + re.escape(NAMED_ID.removeprefix("functions")), table.get("open", ""))
    return table | {"open": table["open"].replace(form[0], "{id}"), "id": form[0]} if form else table


# Bodies


def _bodies(text: str, with_numbers: str, with_special: str) -> Iterator[tuple[Tables, str]]:
    """Yield each possible syntax of the arguments, and the text with a symbol in place of each body."""
    if _JSON.search(text):
        text = _JSON.sub(_BODY, text)
        found = _OBJECT.search(text)
        if found and _NAME in found[0]:
            yield _object(found[0]), _OBJECT.sub(_BODY, text)
        else:
            yield {"body": "json"}, text
    elif _PYTHON.search(text):
        yield {"body": "python"}, _PYTHON.sub(_BODY, text)
    elif found := _GEMMA.search(text):
        table = {"body": "gemma", "string_delimiter": found[1], "typed_strings": found[1] in with_numbers}
        yield table, _GEMMA.sub(_BODY, text)
    elif text.count(_VALUE) == with_numbers.count(_VALUE) > 0:
        yield from _tags(text, with_numbers, with_special)


def _object(text: str) -> Tables:
    def keys(value: str) -> list[str]:
        return re.findall(rf"""["']([^"']+)["']\s*:\s*["']?[{value}]""", text)

    table: Tables = {"body": "object", "name_keys": keys(_NAME)[:1]}
    if keys(_NAME):
        table["arguments_keys"] = keys(_BODY)[:1]
    if id_keys := keys(_ID + _INDEX):
        table |= {"id_key": id_keys[0], "id_last": text.rfind(id_keys[0]) > text.find(_BODY)}
        table["id"] = "{index}" if keys(_INDEX) else ""
    return table


def _tags(text: str, with_numbers: str, with_special: str) -> Iterator[tuple[Tables, str]]:
    table: Tables = {}
    # A word that changes with the value's type names that type.
    words, other_words = re.split(r"(\w+)", text), re.split(r"(\w+)", with_numbers)
    if len(words) == len(other_words) and words[::2] == other_words[::2]:
        pairs = list(zip(words, other_words, strict=True))
        table["string_types"] = [word for word, other in pairs if word != other][:1]
        text = "".join(word if word == other else _TYPE for word, other in pairs)
    else:
        text = with_numbers
    if not table.get("string_types") and with_special.count(_VALUE) > 2:
        plain, guarded = text.split(_VALUE), with_special.split(_VALUE)
        if guarded[0].startswith(plain[0]) and guarded[-1].endswith(plain[-1]):
            table["verbatim_open"] = guarded[0].removeprefix(plain[0])
            table["verbatim_close"] = guarded[-1].removesuffix(plain[-1])

    before, between, behind = text.split(_VALUE)[:3]
    head, _, key_to_value = before.rpartition(_KEY)
    closer_to_key = between.rpartition(_KEY)[0]
    for parts in markup.repetitions(head, closer_to_key, behind):
        opener, closer = parts.open + _KEY + key_to_value, parts.close + parts.separator
        arguments = opener + _VALUE + closer + opener + _VALUE + parts.close
        tags = table | {
            "argument_open": opener,
            "argument_close": [closer, parts.close] if parts.separator.strip() else closer,
        }
        for body in ("elements", "tags") if _KEY in closer else ("tags",):
            yield {"body": body, **tags}, text.replace(arguments, _BODY)


# The markup around the bodies


def _wrappers(text: str, body: str) -> Iterator[Tables]:
    """Yield each way to divide the text around the bodies into the markers of a section and those of a call."""
    before, *betweens, behind = text.split(_BODY) if _BODY in text else (text, "")
    listed = body in ("object", "python") and re.fullmatch(rf"(?s)(.*)\[\s*((?:{_NAME}[\w.]*)?)", before)
    if listed and behind.lstrip().startswith("]"):
        section = {"section_open": listed[1], "section_close": behind.lstrip()[1:]}
        yield section | {"brackets": True, "separator": ", ", "open": listed[2]}
        return
    single_call = [markup.Repetition("", before, behind, "", "")]
    for parts in markup.repetitions(before, betweens[0], behind) if betweens else single_call:
        head, closer, tail = (part.translate(_IGNORED) for part in (parts.head, parts.close, parts.tail))
        table = {"section_open": head, "open": _with_one_name(parts.open)}
        if parts.separator.strip(",; \n"):  # A marker between calls is taken for the closer of all but the last.
            yield table | {"close": [text for text in (closer + parts.separator, closer + tail) if text.strip()]}
            continue
        if not head.strip() and (section := _own_section(table["open"], closer, body)):
            yield section
        yield table | {"close": closer, "separator": parts.separator, "section_close": tail if head.strip() else ""}


def _with_one_name(opener: str) -> str:
    """Keep only the last name in an opener that has the name more than once."""
    return opener.replace(_NAME, _ANY, opener.count(_NAME) - 1)


def _own_section(opener: str, closer: str, body: str) -> Tables:
    """Treat the outer markers of a call as a section, since the engine also reads a call without those."""
    outer, inner = re.split(f"(?=[{_NAME}{_ID}])|\\Z", opener, maxsplit=1)
    lines, last_lines = outer.lstrip().partition("\n"), closer.rstrip().rpartition("\n")
    if body == "object" and _ID not in opener:
        section = {"section_open": opener.translate(_IGNORED), "section_close": closer}
    elif markup.markers(lines[0]) and lines[2].strip() and last_lines[0].strip():
        section = {"section_open": lines[0] + "\n", "section_close": "\n" + last_lines[2]}
        section |= {"open": lines[2] + inner, "close": last_lines[0]}
    elif outer.strip()[:1].isalnum():  # Only a section can begin with a word.
        section = {"section_open": outer, "open": inner, "close": closer}
    else:
        return {}
    return section | {"one_per_section": True} if section["section_open"].strip() else {}
