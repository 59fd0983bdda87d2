"""Seeded templates, with replies written for them, that cover every key of version 1."""

import json
from random import Random

START = "<|bot|>\n"
WORDS = ["rail", "x < y", "naïve", "a\tb", "7", "{", "it's", 'say "hi"', "<b>", "C:\\tmp", "日本", "a/b", "<th", "k: v"]
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "parameters": {
                "type": "object",
                "properties": {
                    "label": {"type": "string"},
                    "count": {"type": "integer"},
                    "ratio": {"type": "number"},
                    "loud": {"type": "boolean"},
                    "tags": {"type": "array"},
                    "limit": {"anyOf": [{"type": "string"}, {"type": "integer"}, {"type": "null"}]},
                },
            },
        },
    }
    for name in ("ring", "log.add")
]
CALL = {"type": "function", "function": {"name": "{name}", "arguments": "{content}"}}


class Scenario:
    """`template`, `prompt`, `text` and `tools`, and in `features` the names of what they use."""

    def __init__(self, seed):
        self.random = random = Random(seed)
        self.features = set()
        makers = [self.thoughts, self.scalar, self.notes, self.data, self.settings, random.choice(CALL_FIELDS)]
        fields, regions = {}, []
        for make in random.sample(makers, random.randint(1, len(makers))):
            name, field, write = make(self) if make in CALL_FIELDS else make()
            fields[name] = field
            times = random.randint(0, 3 if field.get("repeats") else 1)
            regions += [write() for _ in range(times)]
            if times and self.maybe("optional"):
                field["optional"] = False
        random.shuffle(regions)
        if self.maybe("implicit", 0.8):
            fields["content"] = self.answer(regions)
        self.template = {"fields": fields, **self.start_anchor(), **self.defaults(fields)}
        reply = "".join(regions)
        # In transformers, a split inside an anchor that has `\Z` for an alternative changes the result.
        cut = random.randint(0, len(reply.removesuffix("<|done|>"))) if self.maybe("prefill") else 0
        self.prompt = f"<|me|>Hi{START}An old reply<|me|>Again{START}{reply[:cut]}"
        self.text = reply[cut:]
        self.tools = TOOLS if self.maybe("tools", 0.6) else None

    def maybe(self, feature, chance=0.35):
        if used := self.random.random() < chance:
            self.features.add(feature)
        return used

    def words(self):
        return " ".join(self.random.choices(WORDS, k=self.random.randint(1, 4)))

    def padded(self, text):
        return self.random.choice(["", " ", "\n"]) + text + self.random.choice(["", "\n\n", " "])

    def value(self, depth=0):
        random = self.random
        kind = random.randrange(7 if depth < 2 else 5)
        if kind == 5:
            return [self.value(depth + 1) for _ in range(random.randint(0, 3))]
        if kind == 6:
            return {f"k{index}": self.value(depth + 1) for index in range(random.randint(0, 3))}
        return [self.words(), random.randint(-99, 9999), random.randint(1, 999) / 8, random.random() < 0.5, None][kind]

    def arguments(self):
        random = self.random
        known = {
            "label": random.choice([self.words(), "12"]),
            "count": random.choice([3, "41"]),
            "ratio": random.choice([0.25, "1e3", 2]),
            "loud": random.choice([True, False, "1", "False"]),
            "tags": [self.words()],
            "limit": random.choice([5, None, "all"]),
            "other": self.value(),
        }
        return dict(random.sample(list(known.items()), random.randint(0, 4)))

    def anchors(self, tag):
        """The keys of a field between two tags, and a function that writes a region of it."""
        spellings = [tag]
        if self.maybe("list anchor"):
            spellings = [tag, tag.upper()]
            keys = {"open": [f"<{tag}>", f"<{tag}>!", f"<{tag.upper()}>"], "close": [f"</{s}>" for s in spellings]}
        elif self.maybe("pattern anchor", 0.5):
            opener = self.random.choice([rf"\s*<{tag}\s*>", rf"<{tag}\b[^>]*>", rf"(?i:<{tag}>)(?:\n\n)?"])
            keys = {"open_pattern": opener, "close_pattern": rf"</{tag}>(?:\n?;;)?"}
        else:
            self.features.add("literal anchor")
            keys = {"open": f"<{tag}>", "close": f"</{tag}>"}
        return keys, lambda body: f"<{self.random.choice(spellings)}>{body}</{self.random.choice(spellings)}>"

    def start_anchor(self):
        if self.maybe("start_anchor_pattern"):
            return {"start_anchor_pattern": r"<\|(?:bot|agent)\|>\s"}
        return {"start_anchor": ["<|agent|>", START] if self.maybe("start_anchor list") else START}

    def defaults(self, fields):
        if not self.maybe("defaults", 0.6):
            return {}
        defaults = {"role": "assistant", "mood": "calm", "sources": [], "score": None, "reasoning_content": "hm"}
        if notes := fields.get("notes"):
            defaults["notes"] = ["first"] if notes.get("repeats") and "join" not in notes else "first"
        return {"version": 1, "defaults": dict(self.random.sample(list(defaults.items()), 3))}

    def answer(self, regions):
        field = {"content": "text"}
        if self.maybe("join"):
            field |= {"repeats": True, "join": self.random.choice(["", "\n", " | "])}
            regions.insert(self.random.randint(0, len(regions)), self.padded(self.words()))
        regions.insert(self.random.randint(0, len(regions)), self.padded(self.words()))
        if self.maybe("implicit close"):
            field |= self.random.choice([{"close": "<|done|>"}, {"close_pattern": r"\s*(?:<\|done\|>|\Z)"}])
            regions.append("<|done|>")
        return field

    def thoughts(self):
        keys, wrap = self.anchors("think")
        if self.maybe("strip"):
            keys["content_args"] = {"strip": False}
        name = self.random.choice(["reasoning_content", "thinking"])
        return name, keys, lambda: wrap(self.padded(self.words()))

    def scalar(self):
        keys, wrap = self.anchors("score")
        texts = {"int": ["4", "-17", "+0", "1_000"], "float": ["0.5", "3", "-1e-3", ".5"], "bool": ["TRUE", "1", "no"]}
        kind = self.random.choice(list(texts))
        self.features.add(kind)
        return "score", keys | {"content": kind}, lambda: wrap(self.padded(self.random.choice(texts[kind])))

    def notes(self):
        keys, wrap = self.anchors("note")
        if self.maybe("captures"):
            keys = {
                "open_pattern": r"<note by=(?P<author>\w+)(?: on=(?P<day>\d+))?>",
                "close_pattern": r"</note(?: signed=(?P<author>\w+))?>",
                "transform": {"by": "{author}", "texts": ["{content}", 1, "plain"]},
                "repeats": True,
            }
            closers = ["</note>", "</note signed=bo>"]
            return "notes", keys, lambda: f"<note by=al on=3>{self.words()}{self.random.choice(closers)}"
        if self.maybe("repeats", 0.7):
            keys |= {"repeats": True} | ({"join": ", "} if self.maybe("join") else {})
        return "notes", keys, lambda: wrap(self.padded(self.random.choice([self.words(), ""])))

    def json_parser(self):
        """The arguments of a JSON parser, and a function that writes a value for it."""
        args = {}
        if self.maybe("unquoted_keys"):
            args["unquoted_keys"] = True
        if self.maybe("string_delims"):
            args["string_delims"] = [["«", "»"], ["<q>", "<q>"]]

        def write(value):
            if isinstance(value, dict):
                key = str if "unquoted_keys" in args else json.dumps
                return "{" + ", ".join(f"{key(name)}: {write(item)}" for name, item in value.items()) + "}"
            if isinstance(value, list):
                return f"[{','.join(map(write, value))}]"
            if isinstance(value, str) and "string_delims" in args and self.random.random() < 0.7:
                return value.join(self.random.choice(args["string_delims"]))
            return json.dumps(value, ensure_ascii=self.random.random() < 0.5)

        self.features.add("json")
        return args, write

    def data(self):
        keys, wrap = self.anchors("data")
        args, write = self.json_parser()
        keys |= {"content": "json", "content_args": args}
        if self.maybe("allow_non_json"):
            args["allow_non_json"] = True
            texts = [self.words(), "True", "[1,]", "'a'", write(self.value())]
            return "data", keys, lambda: wrap(self.padded(self.random.choice(texts)))
        if self.maybe("dotted placeholder"):
            keys["transform"] = ["{content.a.b}", {"all": "{content}"}]
        return "data", keys, lambda: wrap(self.padded(write({"a": {"b": self.value()}})))

    def settings(self):
        keys, wrap = self.anchors("set")
        self.features.add("kv-lines")
        line_end, colon = self.random.choice([("\n", ":"), (";", "=>")])
        args = {} if colon == ":" else {"line_sep": line_end, "kv_sep": colon, "strip": self.random.random() < 0.5}
        if self.maybe("value_parser"):
            args["value_parser"] = {"name": "json", "args": {"allow_non_json": True}}
        lines = [f" {self.random.choice('abcd')}{colon} {self.bare(self.value())}" for _ in range(3)]
        return "settings", keys | {"content": "kv-lines", "content_args": args}, lambda: wrap(line_end.join(lines))

    def bare(self, value):
        return value if isinstance(value, str) else json.dumps(value)

    def name(self):
        return self.random.choice(["ring", "log.add", "unlisted"])


def json_calls(scenario):
    keys, wrap = scenario.anchors("call")
    args, write = scenario.json_parser()
    keys |= {"content": "json", "content_args": args}
    if scenario.maybe("transform_each"):
        function = {"name": "{tool}", "arguments": "{with.args}"}
        keys |= {"transform_each": True, "transform": {"id": "{id}", "type": "function", "function": function}}
        calls = [{"id": f"c{n}", "tool": scenario.name(), "with": {"args": scenario.arguments()}} for n in range(2)]
        return "tool_calls", keys, lambda: wrap(write(calls))
    scenario.features.add("transform")
    keys |= {"repeats": True, "transform": {"type": "function", "function": "{content}"}}
    return "tool_calls", keys, lambda: wrap(write({"name": scenario.name(), "arguments": scenario.arguments()}))


def xml_calls(scenario):
    scenario.features.add("xml-inline")
    args = {"tag_pattern": r"<arg (?P<key>\w+)(?: as=(?P<kind>\w+))?>\n?(?P<value>.*?)\n?</arg>"}
    if scenario.maybe("value_parser"):
        args["value_parser"] = {"name": "json", "args": {"allow_non_json": True}}
    if scenario.maybe("value_parser_by"):
        args["value_parser_by"] = {"group": "kind", "parsers": {"json": {"name": "json"}, "str": {"name": "text"}}}
    if scenario.maybe("merge_duplicates"):
        args["merge_duplicates"] = True

    def write():
        pairs = [*scenario.arguments().items(), *[("count", 8)] * scenario.random.randint(0, 2)]
        kinds = [
            scenario.random.choice(["", " as=str" if isinstance(value, str) else " as=json"]) for _, value in pairs
        ]
        tags = [f"<arg {k}{kind}>\n{scenario.bare(v)}</arg>" for (k, v), kind in zip(pairs, kinds, strict=True)]
        return "\n".join([f"<use {scenario.name()}>", *tags, "</use>"])

    keys = {"open_pattern": r"<use (?P<name>[\w.]+)>", "close": "</use>", "repeats": True, "transform": CALL}
    return "tool_calls", keys | {"content": "xml-inline", "content_args": args}, write


def python_calls(scenario):
    scenario.features.add("python-call-list")
    keys, wrap = scenario.anchors("run")
    transform = {"type": "function", "function": {"name": "{name}", "arguments": "{arguments}"}}
    keys |= {"content": "python-call-list", "transform_each": True, "transform": transform}

    def call():
        write = scenario.random.choice([repr, json.dumps, lambda value: json.dumps(value).replace("/", "\\/")])
        return f"{scenario.name()}({', '.join(f'{key}={write(v)}' for key, v in scenario.arguments().items())})"

    return "tool_calls", keys, lambda: wrap(f"[{', '.join(call() for _ in range(scenario.random.randint(0, 3)))}]")


CALL_FIELDS = [json_calls, xml_calls, python_calls]
