"""An index of formats by marker, so that one scan of a text finds all candidates."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Final

from unrender.catalog.registry import all_formats
from unrender.engine.grammar.layouts import is_marker
from unrender.format import Format
from unrender.spec import Layout
from unrender.text.markers import TAG_START, any_of

_FIRST_PIECE: Final = re.compile(r"[^\n{]*?(?:\[>\[|(?=[\n{])|\Z)")


class Entry:
    """A format with all its markers."""

    __slots__ = ("call_markers", "format", "header_markers", "markers", "signs")

    def __init__(self, format: Format) -> None:
        spec = format.spec
        text = " ".join([*(layout.text for layout in spec.layouts()), *spec.end])
        self.format = format
        self.markers = set(TAG_START.findall(f"{text} {text.replace('{suffix}', '')}" if "{suffix}" in text else text))
        self.call_markers: set[str] = set()  # Without those of reasoning and of headers.
        self.header_markers: set[str] = set()
        self.signs = set(spec.evidence)


FormatsByMarker = dict[str, list[Entry]]  # The formats are in order of priority.


class Index:
    def __init__(self, formats: Iterable[Format]) -> None:
        self.call_openers: FormatsByMarker = {}
        self.think_openers: FormatsByMarker = {}
        self.think_closers: FormatsByMarker = {}
        self.answer_markers: FormatsByMarker = {}  # Only control tokens: an answer may be XML such as <response>.
        self.roles: FormatsByMarker = {}
        self.message_closers: FormatsByMarker = {}
        self.with_headers: list[Entry] = []
        self.unmarked: list[Entry] = []  # A few formats for each shape that a call without its markers can have.
        self.by_words: dict[str, Entry] = {}  # Formats whose calls follow an everyday word, such as `Action:`.
        self._shapes: set[tuple[object, ...]] = set()
        self._others: set[str] = set()
        entries = [self._add(Entry(format)) for format in formats]
        self.entries = {entry.format.name: entry for entry in entries}
        self.header_markers = set[str]().union(*(entry.header_markers for entry in entries))
        pairs = [pair for entry in entries for pair in entry.format.spec.reasoning]
        texts = [layout.text.strip() for pair in pairs for layout in (*pair.open, *pair.close)]
        # Leave out tokens that also begin a call.
        self.think_tags = {text.replace(suffix, "") for text in texts for suffix in ("{suffix}", "{suffix}>")}
        self.think_tags.update(token for token in self.think_openers if token not in self.call_openers)
        for entry in entries:
            entry.call_markers = entry.markers.difference(self.think_tags, self.header_markers)
        self.strippable = next(entry for entry in self.with_headers if entry.format.spec.header.namespace)
        self.signs = re.compile(any_of(sign for entry in entries for sign in entry.signs))
        self._known = set[str]().union(*(entry.markers for entry in entries))
        # Matching any tag and looking it up is faster than one alternative for each tag.
        self._pattern = re.compile(f"{any_of(self._others)}|{TAG_START.pattern}")

    def scan(self, text: str) -> list[str]:
        """List the known markers in `text`, in order."""
        found: list[str] = self._pattern.findall(text)
        if self._known.issuperset(found):
            return found
        # Some checkpoints add a suffix to each tag, as in `<tool_call:opensource>`.
        tokens = (token if token in self._known else token.rpartition(":")[0] for token in found)
        return [token for token in tokens if token in self._known]

    def hide(self, text: str, but: set[str]) -> str:
        """Overwrite the first character of each known marker in the text, except the markers in `but`."""

        def hidden(found: re.Match[str]) -> str:
            return found[0] if found[0] in but or not self.scan(found[0]) else f"_{found[0][1:]}"

        return self._pattern.sub(hidden, text)

    def places(self, text: str, tokens: list[str]) -> Iterator[tuple[str, int]]:
        """Yield each token that `scan` found, with its offset."""
        at = -1
        for token in tokens:
            at = text.find(token, at + 1)
            yield token, at

    def _add(self, entry: Entry) -> Entry:
        spec = entry.format.spec
        if spec.messages.open:
            self._list(self.roles, entry, spec.messages.open)
            entry.header_markers = entry.markers.difference(spec.end)
            self._list(self.message_closers, entry, spec.messages.close)
            self.with_headers.append(entry)
            if any(call.text.strip() == "{name}" for calls in spec.calls for call in calls.open):
                self.unmarked.append(entry)
            return entry
        for calls in spec.calls:
            if (
                calls.body == "python"
                and calls.section_open
                and not is_marker(word := calls.section_open[0].text.strip())
            ):
                self.by_words[word] = entry
                return entry
            if not calls.doubtful:
                self._list(self.call_openers, entry, calls.section_open)
                self._list(self.call_openers, entry, [call for call in calls.open if call.text.lstrip()[0] in "<[]"])
        for calls in spec.calls[:1]:
            shape = (
                calls.body,
                calls.brackets,
                calls.name_keys,
                calls.arguments_keys,
                calls.id_key,
                calls.python_literals,
                calls.argument_open[:1],
                not calls.section_open,
            )
            is_marked = any(call.text.lstrip()[0] in "<[]" for call in calls.open)
            may_lack_its_tag = calls.body == "tags" and not calls.section_open and calls.open[0].text.endswith("{name}")
            if shape not in self._shapes and (may_lack_its_tag or not is_marked):
                self._shapes.add(shape)
                self.unmarked.append(entry)
        for pair in spec.reasoning:
            self._list(self.think_openers, entry, pair.open)
            self._list(self.think_closers, entry, pair.close)
        answer = (*spec.content.open, *spec.content.close, *spec.start)
        self._list(
            self.answer_markers, entry, [layout for layout in answer if layout.text.startswith(("<|", "<｜", "<bos"))]
        )
        return entry

    def _list(self, table: FormatsByMarker, entry: Entry, layouts: Iterable[Layout]) -> None:
        """List the format under the token with which each layout starts."""
        for layout in layouts:
            written = layout.text.strip()
            glued = written.replace(" ", "", 1) if '="{' in written else written  # Decoders lose that space.
            for text in dict.fromkeys([written, written.replace("{suffix}", ""), glued]):
                token = (TAG_START.match(text) or _FIRST_PIECE.match(text) or [""])[0]
                if not TAG_START.match(token):
                    self._others.add(token)
                entry.markers.add(token)
                if entry not in table.setdefault(token, []):
                    table[token].append(entry)


@cache
def index() -> Index:
    return Index(all_formats())
