"""The grammar of a turn: the choices that the turn reader gives the scanner. Each is built on first use."""

from functools import cached_property

from unrender.engine.grammar.calls import Syntax
from unrender.engine.grammar.layouts import compile_layout, is_marker, rules, spellings, text_rules, triggers
from unrender.engine.grammar.stripped import Stripped
from unrender.engine.scan.passthrough import Passthrough
from unrender.engine.scan.patterns import AHEAD, END, SPACE, Atom, Choice, Rule, literal, one_of
from unrender.spec import Layout, Layouts, Reasoning, Spec

THINK_TAGS = Reasoning((Layout("<think>"),), (Layout("</think>"),))
_FENCE = (literal("```"), Atom(r"`{0,13}+"), Atom(r"[A-Za-z0-9_+-]{0,20}+"))


class TextMarkers:
    """The markers that count inside content or reasoning."""

    def __init__(self, markers: list[Rule], end_tokens: frozenset[str], newlines: int) -> None:
        self._newlines = newlines
        self.markers = Choice(markers)
        self._end_tokens = end_tokens

    @cached_property
    def passthrough(self) -> Passthrough:
        return Passthrough([*self._end_tokens, *self.markers.beginnings], newlines=self._newlines)


class Block:
    """One pair of reasoning markers."""

    def __init__(self, grammar: "Grammar", pair: Reasoning) -> None:
        self._grammar = grammar
        self.pair = pair
        self.openers = text_rules("think", pair.open, self)
        self.closers = text_rules("think-close", pair.close)

    @cached_property
    def opener(self) -> Choice:
        return Choice(self.openers)

    @cached_property
    def closer(self) -> Choice:
        return Choice([*self.closers, *rules("close", self._grammar.spec.messages.close)])

    @cached_property
    def opener_triggers(self) -> list[str]:
        return triggers(rule.pattern for rule in self.openers)

    @cached_property
    def start(self) -> Choice:
        """What may come first when the prompt opens the block: the role again, or the answer."""
        return Choice([*self._answers("answer"), *text_rules("start", self._grammar.spec.start)], spaced=True)

    def _answers(self, kind: str) -> list[Rule]:
        """List the answer's openers that are control tokens, which reasoning does not contain by chance."""
        openers = text_rules(kind, self._grammar.spec.content.open)
        return [rule for rule in openers if rule.pattern[0].literal.startswith("<|")]

    @cached_property
    def inside(self) -> TextMarkers:
        grammar = self._grammar
        messages = grammar.spec.messages
        if messages.open:
            breaks = [*rules("next-message", messages.open), *rules("interrupt", messages.interrupt)]
            return grammar.text_markers(
                [*self.closers, *rules("close", messages.close), *breaks, *grammar.lone_headers]
            )
        openers = [*text_rules("repeated-opener", self.pair.open), *self._answers("early-answer")]
        return grammar.text_markers([*self.closers, *openers, *grammar.call_openers])

    @cached_property
    def after_call(self) -> TextMarkers:
        """The markers that count after a call, in a block that may still close."""
        return self._grammar.text_markers([*self.closers, *self._grammar.around_calls(fences=False)])


class Grammar:
    def __init__(self, spec: Spec, end_tokens: frozenset[str]) -> None:
        self.spec = spec
        self._end_tokens = end_tokens.union(spec.end)
        self.in_messages = bool(spec.messages.open)
        # Engines let users pair any call format with think tags.
        pairs = spec.reasoning or (() if self.in_messages else (THINK_TAGS,))
        self.blocks = [Block(self, pair) for pair in pairs]

    @cached_property
    def syntaxes(self) -> list[Syntax]:
        syntaxes: list[Syntax] = []
        syntaxes += [Syntax(self.spec, calls, self._end_tokens, syntaxes) for calls in self.spec.calls]
        return syntaxes

    @cached_property
    def any_block(self) -> Block:
        """The block for a text that starts inside reasoning, when its opener is unknown."""
        if len(self.blocks) == 1:
            return self.blocks[0]
        pairs = [block.pair for block in self.blocks] or [THINK_TAGS]
        opens = tuple(layout for pair in pairs for layout in pair.open)
        closes = tuple(layout for pair in pairs for layout in pair.close)
        return Block(self, pairs[0]._replace(open=opens, close=closes))

    def text_markers(self, markers: list[Rule]) -> TextMarkers:
        return TextMarkers([*text_rules("markup", self.spec.markup), *markers], self._end_tokens, self.spec.newlines)

    # Calls

    @cached_property
    def _valid_heads(self) -> list[Rule]:
        return _standard_first([rule for syntax in self.syntaxes for rule in syntax.heads()])

    @cached_property
    def _damaged_heads(self) -> list[Rule]:
        return [rule for syntax in self.syntaxes for rule in syntax.damaged_heads()]

    @cached_property
    def _unmarked_heads(self) -> list[Rule]:
        return [rule for syntax in self.syntaxes for rule in syntax.unmarked_heads()]

    @cached_property
    def odd_heads(self) -> Choice:
        """The tolerated and damaged heads. They are many and rare, so they are compiled separately."""
        return Choice(rule for rule in (*self._valid_heads, *self._damaged_heads) if rule.tolerated)

    @cached_property
    def valid_heads(self) -> Choice:
        """The undamaged heads. A text that ends inside one of them is a cut-off call."""
        return Choice(self._valid_heads)

    @cached_property
    def section_openers(self) -> Choice:
        return Choice(rule for calls in self.spec.calls for rule in rules("section", calls.section_open))

    @cached_property
    def _proven_heads(self) -> list[Rule]:
        """Heads with the start of a body, by which detection separates formats that share an opener."""
        return [rule for syntax in self.syntaxes if not syntax.calls.doubtful for rule in syntax.heads(proven=True)]

    @cached_property
    def proven_heads(self) -> Choice:
        return Choice(rule for rule in self._proven_heads if not rule.tolerated)

    @cached_property
    def proven_odd_heads(self) -> Choice:
        return Choice(rule for rule in (*self._proven_heads, *self._damaged_heads) if rule.tolerated)

    @cached_property
    def unmarked_heads(self) -> Choice:
        return Choice(self._unmarked_heads, spaced=True)

    @property
    def _heads_like_json(self) -> list[Rule]:
        return [rule for rule in self._valid_heads if rule.pattern[0].literal.startswith("{")]

    @cached_property
    def unmarked_starts(self) -> Choice:
        """For detection: all the ways in which a call can start without a marker."""
        return Choice([*self._heads_like_json, *self._unmarked_heads], spaced=True)

    @cached_property
    def call_openers(self) -> list[Rule]:
        """The usual heads that can stand anywhere in a text, then the mere openers of all heads."""
        heads = [rule for rule in self._valid_heads if rule.pattern[0].literal and not rule.tolerated]
        patterns = (rule.pattern for rule in (*self._valid_heads, *self._damaged_heads))
        return heads + [Rule("trigger", (literal(text),)) for text in triggers(patterns)]

    def around_calls(self, fences: bool) -> list[Rule]:
        outermost = [calls.section_close if calls.section_open else calls.close for calls in self.spec.calls]
        closers = [rule for layouts in outermost for rule in rules("stray-closer", layouts)]
        marked = [rule for rule in closers if is_marker(rule.pattern[0].literal)]
        heads = [rule for rule in self.call_openers if rule.kind != "trigger"]
        openers = [rule for rule in self.call_openers if rule.kind == "trigger"]
        fenced = [
            Rule("fence", (*_FENCE, SPACE, AHEAD, *opener.pattern))
            for opener in openers
            if fences and opener.pattern[0].literal[0] in "<[]"
        ]
        return [*text_rules("close", self.spec.content.close), *heads, *fenced, *marked, *openers]

    # Text

    @cached_property
    def _openers(self) -> list[Rule]:
        """What may begin a reply or a message, other than a call."""
        spec = self.spec
        return [
            *(rule for block in self.blocks for rule in block.openers),
            *(rule for block in self.blocks for rule in text_rules("markup", block.pair.close)),
            *text_rules("answer", spec.content.open),
            *rules("message", spec.messages.open),
        ]

    @property
    def role_marker(self) -> str:
        """What begins a message, without the role."""
        return compile_layout(self.spec.messages.open[0].text)[0].literal

    @cached_property
    def _odd_headers(self) -> list[Rule]:
        header = self.spec.header
        if not header.body:
            return []
        starts = [header.channel, header.recipient, header.body, self.role_marker]
        return [Rule("header", (literal(start),)) for start in starts if start]

    @cached_property
    def reply_start(self) -> Choice:
        # Other heads are found by a search, but a head that starts like JSON would be taken for an unmarked call.
        heads = [*self._valid_heads, *self._damaged_heads] if self.in_messages else self._heads_like_json
        start = text_rules("start", self.spec.start)
        damaged = [*self._odd_headers, *self._empty_headers]
        if self.stripped:
            damaged[:0] = [Rule("stripped", rule.pattern) for rule in self.stripped.first.alternatives]
        return Choice([*self._openers, *start, *heads, *self._unmarked_heads, *damaged], spaced=True)

    @cached_property
    def stripped(self) -> Stripped | None:
        """The grammar for headers without their tokens, if this format's headers are still words then."""
        header = self.spec.header
        return Stripped(self.spec, self.syntaxes[0]) if header.channel and header.namespace and self.syntaxes else None

    @property
    def _empty_headers(self) -> list[Rule]:
        """A message's header that announces calls, with none after it."""
        if not self.in_messages or self.spec.header.body:
            return []
        return [rule for calls in self.spec.calls for rule in rules("no-call", calls.section_open)]

    @cached_property
    def lone_headers(self) -> list[Rule]:
        """Headers that come straight after text, with no closer and no role before them. A space shows a mention."""
        if not self.spec.messages.close:
            return []
        heads = [rule.pattern for rule in self._valid_heads if rule.kind == "call" and not rule.tolerated]
        openers = [(*compile_layout(layout.text), one_of(r"\S")) for layout in self.spec.content.open]
        return [Rule("interrupt", p) for p in (*heads, *openers) if p[0].literal == self.spec.header.channel != ""]

    @cached_property
    def later_headers(self) -> Choice:
        """For detection: what may begin a message after text that has no header."""
        return Choice([*rules("next-message", self.spec.messages.open), *self.lone_headers])

    @cached_property
    def answer_openers(self) -> Choice:
        return Choice(text_rules("answer", self.spec.content.open), spaced=True)

    @cached_property
    def openers(self) -> Choice:
        return Choice(self._openers, spaced=True)

    @cached_property
    def body_start(self) -> Choice | None:
        """The heads that may begin a message's body, although its header announces no call."""
        if not (self.in_messages and any(calls.section_open for calls in self.spec.calls)):
            return None
        return Choice((rule for rule in self._valid_heads if is_marker(rule.pattern[0].literal)), spaced=True)

    @cached_property
    def content(self) -> TextMarkers:
        spec = self.spec
        if self.in_messages:
            breaks = [*rules("close", spec.messages.close), *rules("next-message", spec.messages.open)]
            return self.text_markers([*breaks, *self.lone_headers, *text_rules("close", spec.content.close)])
        interleaved = [block for block in self.blocks if block.pair.interleaved]
        next_turns = [
            Rule("next-turn", (literal(end), SPACE, *rule.pattern))
            for end in spec.end
            for rule in text_rules("", spec.start)
        ]
        return self.text_markers(
            [
                *(rule for block in interleaved for rule in block.openers),
                *(rule for block in interleaved for rule in text_rules("markup", _tolerated(block.pair.close))),
                *self.around_calls(fences=True),
                *next_turns,
            ]
        )

    @cached_property
    def after_close(self) -> Choice:
        """What must follow the closer of a message or an answer. Before anything else it is text."""
        markup = (compile_layout(layout.text) for layout in self.spec.markup)
        known = [*self._openers, *self._valid_heads, *self._odd_headers]
        starts = triggers([*markup, *(rule.pattern for rule in known)])
        # In a series of messages, only the next message's opener or the end is expected.
        due = self.role_marker if self.in_messages else ""
        followers = (Rule("marker", (literal(s),), tolerated=bool(due) and s != due) for s in starts)
        return Choice([*followers, Rule("marker", (END,))], spaced=True)

    @cached_property
    def next_message(self) -> Choice:
        """What must follow the opener of a message that comes without a closer before it."""
        spec = self.spec
        rules = [*self._openers, *self._valid_heads, *self._unmarked_heads, *self._odd_headers]
        if not spec.content.open:  # The header of an answer is then an empty line.
            rules.append(Rule("answer", (literal("\n"),)))
        return Choice(rules, spaced=bool(spec.messages.close))

    @cached_property
    def lone_closers(self) -> Choice:
        """Closers that show, when no opener comes before them, that the text began inside reasoning."""
        messages = self.spec.messages
        if self.in_messages:
            openers = [(SPACE, *pattern) for pattern, _ in spellings(messages.open)] if self.blocks else []
            return Choice(rule for opener in openers for rule in rules("close", messages.close[:1], after=opener))
        closers = (rule for block in self.blocks for rule in block.closers)
        return Choice(rule for rule in closers if not rule.tolerated)

    @cached_property
    def first_think_marker(self) -> Choice:
        return Choice([*self.any_block.openers, *self.lone_closers.alternatives])

    @cached_property
    def message_open(self) -> Choice:
        return Choice(rules("message", self.spec.messages.open), spaced=True)

    @cached_property
    def message_end(self) -> Choice:
        return Choice(rules("close", self.spec.messages.close))


def _tolerated(layouts: Layouts) -> Layouts:
    return tuple(layout._replace(tolerated=True) for layout in layouts)


def _standard_first(heads: list[Rule]) -> list[Rule]:
    return sorted(heads, key=lambda rule: rule.tolerated)
