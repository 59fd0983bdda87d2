"""A format: a spec, ready to read text."""

from functools import cached_property

from unrender.engine.emitter import Emitter, make_id
from unrender.engine.grammar.turn import Grammar
from unrender.engine.readers.start_state import open_block, starts_in_reasoning
from unrender.engine.readers.turn import TurnReader
from unrender.engine.scan.scanner import Reader
from unrender.spec import Spec
from unrender.text.end_tokens import EndTokens
from unrender.text.markers import MARKER


class Format:
    """A spec, ready for use. `end_tokens` are those of all formats, since each is markup at the end of a text."""

    def __init__(self, spec: Spec, source: str, end_tokens: frozenset[str], builtin: bool = False) -> None:
        self.spec = spec
        self.source = source
        self.end_tokens = end_tokens
        self.builtin = builtin
        self.name = spec.name
        self.description = spec.description
        self.models = list(spec.models)

    @property
    def aliases(self) -> list[str]:
        names = [*(name for engine in self.spec.tool_parsers for name in engine), *self.spec.aliases]
        return [name for name in dict.fromkeys(names) if name != self.name]

    @property
    def reasoning_aliases(self) -> list[str]:
        return list(dict.fromkeys(name for engine in self.spec.reasoning_parsers for name in engine))

    def engine_names(self, engine: str) -> tuple[list[str], list[str]]:
        """Return an engine's names for this format's tool parser and reasoning parser, best first."""
        return list(getattr(self.spec.tool_parsers, engine, ())), list(getattr(self.spec.reasoning_parsers, engine, ()))

    @cached_property
    def markers(self) -> tuple[str, ...]:
        """The markers that a tokenizer is likely to keep as one token."""
        texts = [layout.text.replace("{suffix}", "") for layout in self.spec.layouts()]
        texts += [layout.text for block in self.grammar.blocks for layout in (*block.pair.open, *block.pair.close)]
        found = [marker for text in texts for marker in MARKER.findall(text)]
        delimiters = [calls.string_delimiter for calls in self.spec.calls if calls.string_delimiter]
        return tuple(dict.fromkeys([*found, *delimiters, *self.spec.end]))

    def example(self) -> str:
        """Write a short generation, as the format's template would write it."""
        from unrender.writing.turn import example

        return example(self.spec)

    def call_id(self, seed: str | int | None, index: int, name: str = "") -> str:
        """Make an id in the form that the format's template demands, for a call that has none."""
        return make_id(self.spec.id_form, seed, index, name)

    def opens_reasoning(self, prompt: str) -> bool:
        return open_block(self.grammar, prompt) is not None

    def guess_start(self, text: str) -> bool:
        """Whether a text with no prompt starts inside reasoning."""
        return starts_in_reasoning(self.grammar, text)

    def prompt_tail(self, prompt: str) -> str:
        """Return the part of a prompt that affects parsing: the opener of any reasoning that it leaves open."""
        found = open_block(self.grammar, prompt)
        return found[1] if found else ""

    @cached_property
    def grammar(self) -> Grammar:
        return Grammar(self.spec, self.end_tokens)

    @cached_property
    def endings(self) -> EndTokens:
        return EndTokens(self.end_tokens | set(self.spec.end))

    def reader(self, emitter: Emitter, prompt: str | None, in_reasoning: bool | None) -> Reader[None]:
        """Make the reader of one generation, from the emitter's scanner into the emitter."""
        grammar = self.grammar
        opened = open_block(grammar, prompt) if prompt and in_reasoning is not False else None
        block = opened[0] if opened else grammar.any_block if in_reasoning else None
        return TurnReader(grammar, emitter, block).read()

    def __eq__(self, other: object) -> bool:
        """A format also equals its name."""
        if isinstance(other, Format):
            return (self.name, self.source) == (other.name, other.source)
        return self.name == other

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"<Format {self.name}>"
