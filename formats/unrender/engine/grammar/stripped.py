"""The grammar of Harmony-like headers without their control tokens: a role, a channel and a recipient."""

import re

from unrender.engine.grammar.calls import Syntax
from unrender.engine.scan.patterns import AHEAD, SPACE, Atom, Choice, Pattern, Rule, literal, one_of
from unrender.spec import Spec

_TOKEN = re.compile(r"<\|\w+\|>|\s")
_NAME = Atom(r"[\w.-]{1,256}+", capture="name")


class Stripped:
    def __init__(self, spec: Spec, syntax: Syntax) -> None:
        header = spec.header
        self.syntax = syntax
        role = literal(_TOKEN.sub("", spec.messages.open[0].text))
        kinds = {_TOKEN.sub("", layout.text): "answer" for layout in spec.content.open}
        kinds |= dict.fromkeys(header.reasoning, "think")
        self._channels = tuple(kinds)
        to_tool = (literal(f" {header.recipient}{header.namespace}"), _NAME)
        # The content type comes before the arguments, and may follow a channel or a name without a space.
        body = (Atom(r"(?: {1,2}+[a-z]{0,12}+)?+"), SPACE, AHEAD, literal("{"))
        to_other = (literal(f" {header.recipient}"), Atom(r"[\w.-]{1,256}+"))
        starts: list[Pattern] = [(), *((literal(channel),) for channel in kinds)]
        addressed = [Rule("call", (*start, *to_tool, *body)) for start in starts]
        addressed += [Rule("aside", (*start, *to_other)) for start in starts[1:]]
        plain = [Rule(kind, (literal(channel),)) for channel, kind in kinds.items()]
        later = [Rule(rule.kind, (role, *rule.pattern)) for rule in (*addressed, *plain)]
        self.later = Choice(later)
        addressed.append(Rule("call", (literal(header.recipient + header.namespace), _NAME, *body)))
        self.first = Choice([*later, *addressed, *plain], spaced=True)
        # As in `analysisThe user`, but not `analysisResult = 1`.
        sentence = (one_of("A-Z"), Atom(r"[a-z']{0,20}+"), literal(" "), one_of("A-Za-z"))
        glued = [Rule("glued", (literal(channel), *sentence)) for channel in header.reasoning]
        self.sure_start = Choice([*later, *addressed, *glued], spaced=True)

    def without_channel(self, name: str) -> str:
        """Remove the channel and the content type that are joined to the end of a name."""
        for channel in self._channels:
            stem, found, rest = name.rpartition(channel)
            if found and stem[-1:].isalnum() and rest in ("", "json"):
                return stem
        return name
