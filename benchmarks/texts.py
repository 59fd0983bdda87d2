"""What the benchmarks parse: prose, source code and messages. The same arguments always give the same text."""

import json
import re
from collections.abc import Callable
from random import Random
from typing import Any

import unrender
from unrender.message import Message
from unrender.writing.turn import example
from unrender_cli.core.generation import Generation, Source, Text, origin_of
from unrender_cli.parsing.chunking import chunker

JsonObject = dict[str, Any]

FORMATS = ("lfm2", "qwen3_coder", "hermes", "glm47", "deepseek_v31", "openai", "gemma4")

_HEADER_IN_HISTORY = re.compile(r"( to=functions\.\w+)<\|channel\|>commentary json")
_SENTENCES = (
    "The {noun} report fails when the list is empty, so I'll start there.",
    'Wait, the user said "only last week", which means {number} rows at most.',
    "It's probably `load_{noun}s()` that drops the header; the log doesn't say.",
    "Two things to check:\n\n1. whether `limit < {number}` still holds,\n2. who else reads {noun}s.csv.",
    "That leaves the cache (about {number} MB), and it can be rebuilt.",
    "Should a missing {noun} be an error? The old code returned None.",
    "**Note:** prices are in €, so {number}.50 needs no conversion — good.",
    "Nothing else in the module depends on the order of the entries.",
)
_SNIPPETS = (
    '''def load_NOUNs(path: Path, limit: int = NUMBER) -> list[dict[str, str]]:
    """Read up to `limit` NOUNs, skipping comments."""
    rows = []
    for line in path.read_text(encoding="utf-8").split("\\n"):
        if line.startswith("#") or len(rows) >= limit:
            continue
        key, _, value = line.partition("=")
        rows.append({"key": key.strip(), "value": value.strip('" ')})
    return rows''',
    """def render_NOUN(NOUN, width=NUMBER):
    cells = "".join(f'<td class="{name}">{escape(value)}</td>' for name, value in NOUN.items())
    if 0 < width <= 80:  # Narrow screens get one column.
        return f"<div>{cells}</div>\\n"
    return f"<tr data-id='{NOUN['id']}'>{cells}</tr>\\n\"""",
    """class Pending(Queue):
    PATTERN = re.compile(r"^NOUN-(\\d+)\\s*:\\s*(.*)$")

    async def drain(self, timeout=NUMBER):
        while not self.empty():
            try:
                await asyncio.wait_for(self.send(self.get()), timeout / 1000)
            except TimeoutError as error:
                log.warning("couldn't send a NOUN: %s", error)""",
)
_NOUNS = ("invoice", "order", "ticket", "shipment", "account", "booking", "refund", "sensor")


def prose(size: int, seed: int = 0) -> str:
    """Whole sentences in paragraphs, to `size` characters or a little more."""

    def sentence(random: Random) -> str:
        text = random.choice(_SENTENCES).format(noun=random.choice(_NOUNS), number=random.randrange(2, 500))
        return text + random.choice((" ", " ", " ", "\n\n"))

    return _at_least(size, sentence, seed)


def code(size: int, seed: int = 0) -> str:
    """Python source with both kinds of quote, backslashes, braces and HTML tags."""

    def snippet(random: Random) -> str:
        text = random.choice(_SNIPPETS).replace("NOUN", random.choice(_NOUNS))
        return text.replace("NUMBER", str(random.randrange(2, 500))) + "\n\n\n"

    return _at_least(size, snippet, seed)


def _at_least(size: int, make: Callable[[Random], str], seed: int) -> str:
    random, parts = Random(seed), []
    while size > 0:
        parts.append(make(random))
        size -= len(parts[-1])
    return "".join(parts).strip()


def tool(name: str, description: str, **types: str) -> dict[str, Any]:
    properties = {key: {"type": type} for key, type in types.items()}
    parameters = {"type": "object", "properties": properties, "required": list(types)[:1]}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


TOOLS = [
    tool("search_files", "Find lines that match a query.", query="string", limit="integer", exact="boolean"),
    tool("write_file", "Create or replace a file.", path="string", text="string"),
    tool("delete_rows", "Delete rows by id.", ids="array"),
]


def call(name: str, **arguments: Any) -> JsonObject:
    return {"type": "function", "function": {"name": name, "arguments": json.dumps(arguments, ensure_ascii=False)}}


def message(reasoning: str, content: str, *calls: JsonObject) -> JsonObject:
    return {"role": "assistant", "reasoning_content": reasoning, "content": content, "tool_calls": list(calls)}


def search(number: int = 0) -> JsonObject:
    return call("search_files", query=f"def load_{_NOUNS[number % len(_NOUNS)]}s", limit=20 + number, exact=True)


def short_message(seed: int = 0) -> JsonObject:
    """About 300 bytes on the wire."""
    return message(prose(40, seed), "I'll look for the function first, and then read its callers.", search(seed))


def short_messages() -> dict[str, JsonObject]:
    """Short messages of the kinds that cost a parser different amounts."""
    thought, answer = "The user wants this done today, and nothing else depends on it.", "I'll do that now."
    script = 'import sys\n\nif len(sys.argv) < 2:\n    print("it\'s empty")'
    return {
        "Plain": short_message(),
        "Code spans": message("It's probably `load_orders()` that fails.", "I'll read `orders.py` first.", search(1)),
        "A list": message(thought, answer, call("delete_rows", ids=["a17", "b4", "c230"])),
        "Source code": message(thought, answer, call("write_file", path="bin/count.py", text=script)),
        "Two calls": message(thought, "", search(2), search(3)),
    }


def medium_message(seed: int = 0) -> JsonObject:
    """About 2 KB on the wire: half of it is prose, and half is two calls."""
    writing = call("write_file", path="app/reports.py", text=code(500, seed))
    return message(prose(850, seed), prose(200, seed + 1), search(seed), writing)


def file_message(text: str) -> JsonObject:
    return message(prose(40), "Here is the new file.", call("write_file", path="app/reports.py", text=text))


def generation(format: str, message: JsonObject) -> str:
    """The message as a model of that format writes it, without the end token."""
    spec = unrender.get_format(format).spec
    # Two templates write these differently from their models, which makes other parsers lose a part.
    text = example(spec._replace(render=spec.render._replace(content_last=False)), Message.read(message))
    return _HEADER_IN_HISTORY.sub(r"<|channel|>commentary\1 <|constrain|>json", text)


def tokens(format: str, text: str) -> list[str]:
    """Pieces of about four characters, with markers whole."""
    return list(chunker()(Generation("", Source("", 1), origin_of("text"), Text(text)), unrender.get_format(format)))
