"""Writes the probe messages with the template, and tests whether a format reads them back."""

from collections.abc import Iterator

from unrender.comparison import Difference
from unrender.format import Format
from unrender.read_back import read_back
from unrender.templates import markup
from unrender.templates.probes import KEYS, NESTED_VALUES, PLAIN_CALLS, TOOLS, Sample, probe_messages
from unrender.templates.turn_markers import TurnMarkers
from unrender.templates.turns import Turns


def passes(sample: Sample, format: Format, strict: bool = False) -> bool:
    """Whether the format reads the sample as its message. With `strict`, a warning or a note also fails it."""
    back = read_back(sample.message, sample.text, format, tools=TOOLS)
    codes = {found.code for found in back.diagnostics if strict or found.severity == "error"}
    return codes <= {"type-mismatch"} and all(map(_is_unquoted_number, back.differences))


def _is_unquoted_number(difference: Difference) -> bool:
    """Whether a plain call's string of digits came back as a number, as from a template that writes no quotes."""
    return difference.path.endswith(KEYS[0]) and difference.left == f'"{difference.right}"'


def write_samples(turns: Turns, turn_markers: TurnMarkers) -> Iterator[Sample]:
    """Yield a sample for each probe message that the template writes completely."""
    messages = probe_messages(turns.max_calls)
    messages.pop(NESTED_VALUES, None)  # A template that loses such values is at fault, not the spec. `lint` says so.
    opener, closer = turn_markers.reasoning
    for subject, message in messages.items():
        text, thought = turns.attempt(message), message.reasoning
        if subject == "reasoning" and closer and thought not in text:
            text = thought + closer + markup.without_start(turns.attempt(messages["an answer"]), opener, closer)
        if not Sample(subject, message, text).is_complete:
            continue
        if message.content and message.calls and opener and text.startswith(opener + message.content):
            continue  # The template writes an answer that comes before calls as reasoning.
        if subject == PLAIN_CALLS:
            text = turn_markers.calls_only(text)
        elif thought and text.startswith(thought):
            text = opener + text
        elif closer and closer.strip() not in text:  # The template left the turn open, to be continued.
            text = markup.without_start(text, opener)
        yield Sample(subject, message, text)
