"""Writes the generation of a recipe, with its request and its expected message."""

import json
import re
from collections.abc import Callable
from functools import partial
from random import Random
from typing import Any, NamedTuple

from unrender import Format, Parser, Result, UnrenderError
from unrender.comparison import compare
from unrender.message import Call, Message
from unrender.spec import Spec
from unrender.text.json_text import dumps
from unrender.writing.calls import fill
from unrender.writing.turn import write
from unrender_cli.backends.requests import ClientRequest
from unrender_cli.core.generation import Generation, Request, Saved, Source, Text, origin_of
from unrender_cli.core.lookup import Object
from unrender_cli.fuzzing.ambiguity import AmbiguityCheck
from unrender_cli.fuzzing.mutations import AS_JSON, DEFINITIONS, NAMED_TOOL, Mutation, Target, Typed
from unrender_cli.fuzzing.slips import Slip
from unrender_cli.parsing.chunking import chunker

_NAMES = ["f", "find_train", "write_file", "search", "run_query", "send_mail", "getWeather"]
_KEYS = ["a", "b", "c", "d", "path", "query", "text", "limit", "city", "old_string", "userId", "body"]
_WORDS = ["x", "north", "Bergen", "the late train", "two seats", "Price lists", "report", "check it twice"]
_PLAIN = Typed("…", {"type": "string"})
_PLAIN_CALL = Call.of("ping", {"host": "x"})

_ESCAPABLE = re.compile("[éàÅö潮汐🚆✅]")  # No marker has these characters.

Chosen = dict[Target, Any]


class Recipe(NamedTuple):
    """The mutations that turn a plain call into one generation."""

    mutations: tuple[Mutation, ...]
    wording: int = 0  # Seeds the ordinary words. 0 gives the shortest.
    id: str = ""
    base_mutations: tuple[Mutation, ...] = ()  # Mutations that every recipe of a run has, and that are never blamed.

    @property
    def names(self) -> set[str]:
        return {mutation.name for mutation in self.mutations}

    @property
    def is_strict(self) -> bool:
        return all(mutation.is_strict for mutation in self.mutations)

    def __str__(self) -> str:
        in_order = sorted(self.mutations, key=lambda mutation: mutation.target.value)
        return " + ".join(mutation.name for mutation in in_order) or "the plainest reply"

    def without(self, name: str) -> "Recipe":
        return self._replace(mutations=tuple(mutation for mutation in self.mutations if mutation.name != name))

    def replacing(self, old: Mutation, new: Mutation) -> "Recipe":
        return self._replace(mutations=tuple(new if mutation is old else mutation for mutation in self.mutations))


class RecipeWriter:
    def __init__(self, format: Format) -> None:
        self._format, self._ambiguity, self._tokens = format, AmbiguityCheck(format), chunker()

    def generation(self, recipe: Recipe) -> Generation | None:
        """Write the recipe's generation. Return None if the text is ambiguous, or if a mutation does not apply."""
        spec, wording = self._format.spec, _Wording(recipe.wording)
        chosen = {mutation.target: mutation.choice for mutation in (*recipe.base_mutations, *recipe.mutations)}
        arguments = _arguments(recipe, chosen, wording)
        schemas = {key: typed.schema for key, typed in arguments.items()}
        call = Call.of(chosen.get(Target.NAME) or wording.pick(_NAMES), {k: v.value for k, v in arguments.items()})
        is_answer = Target.ANSWER in chosen or not spec.calls
        calls = tuple(call if letter == "t" else _PLAIN_CALL for letter in chosen.get(Target.CALLS, "t"))
        has_content = chosen.get(Target.ANSWER, "text") == "text" if is_answer else Target.BEFORE in chosen
        has_texts = (bool(chosen.get(Target.REASONING)), has_content, Target.AFTER in chosen)
        reasoning, content, afterword = (wording.fill(chosen.get(Target.PROSE, "…")) * has for has in has_texts)
        reply = Message(content, reasoning, () if is_answer else calls)
        all_schemas = schemas | {"host": _PLAIN.schema}
        if not (_is_consistent(chosen, reply) and self._ambiguity.is_unambiguous(reply, all_schemas, afterword)):
            return None

        spec = _spelled(spec, chosen.get(Target.SPELLING, 0))
        opener = fill(spec, spec.reasoning[0].open) if Target.OPENED in chosen else ""
        write_with = partial(_text, reply=reply, chosen=chosen, seed=recipe.wording, opener=opener, afterword=afterword)
        raw = _slipped(chosen[Target.SLIP], spec, write_with) if Target.SLIP in chosen else write_with(spec)
        if raw is None:
            return None
        gap = _gap(spec, reply, afterword) if content and afterword else ""
        tools = _tools(call.name, schemas, chosen.get(Target.TOOLS), _PLAIN_CALL in reply.calls) if spec.calls else None
        generation = Generation(
            recipe.id,
            Source("fuzz", 1),
            origin_of("text"),
            Text(raw),
            request=Request(tools, opener or None, _body(chosen, call.name)),
            saved=Saved(expected=reply._replace(content=content + gap + afterword or None)),
            finish="length" if chosen.get(Target.ANSWER) == "cut" else "stop",
        )
        if Target.SLIP in chosen and not self._is_read_as_expected(generation):
            return None
        if Target.CHUNKS not in chosen:
            return generation
        return generation._replace(text=Text(raw, self._chunks(generation, chosen[Target.CHUNKS])))

    def _is_read_as_expected(self, generation: Generation) -> bool:
        parser = Parser(self._format, tools=generation.request.tools, prompt=generation.request.prompt)
        events = [*parser.feed(generation.raw or ""), *parser.finish(generation.finish)]
        message = Message.read(Result.from_events(events, self._format).message)
        return not compare(generation.saved.expected or Message(), message)

    def _chunks(self, generation: Generation, size: int) -> list[str]:
        """Split the text as `Target.CHUNKS` says. A marker is never split."""
        tokens, markers = list(self._tokens(generation, self._format)), self._format.markers
        if size < 0:
            cuts = [place for place, token in enumerate(tokens[:-1], 1) if token in markers] or [1]
            cut = cuts[(-size - 1) % len(cuts)]
            return list(filter(None, ("".join(tokens[:cut]), "".join(tokens[cut:]))))
        if size:
            return ["".join(tokens[start : start + size]) for start in range(0, len(tokens), size)]
        return [piece for token in tokens for piece in ([token] if token in markers else token)]


def _is_consistent(chosen: Chosen, reply: Message) -> bool:
    """Test that each mutation has what it changes, and that the reply obeys the request."""
    options, choice = chosen.get(Target.OPTIONS, {}), chosen.get(Target.OPTIONS, {}).get("tool_choice")
    is_one_call = choice == NAMED_TOOL or options.get("parallel_tool_calls") is False
    return not (
        (not reply.reasoning and (Target.OPENED in chosen or chosen.get(Target.ANSWER) == "cut"))
        or (Target.REASONING in chosen and "chat_template_kwargs" in options)
        or (Target.PROSE in chosen and not (reply.reasoning or reply.content or Target.AFTER in chosen))
        or (choice not in (None, "none") and (not reply.calls or reply.content or Target.AFTER in chosen))
        or (is_one_call and len(reply.calls) > 1)
        or (chosen.get(Target.TOOLS) == "none" and reply.calls)
        or (chosen.get(Target.TOOLS) == "shorter" and not (reply.calls and all(len(c.name) > 1 for c in reply.calls)))
        or (Target.API in chosen and options)
    )


def _text(spec: Spec, reply: Message, chosen: Chosen, seed: int, opener: str, afterword: str) -> str | None:
    """Write the reply. Return None if it has nothing to escape, though escapes are asked for."""
    if chosen.get(Target.ANSWER) == "cut":
        return ("" if opener else fill(spec, spec.reasoning[0].open)) + reply.reasoning
    prose = "".join([reply.content or "", reply.reasoning, afterword])
    if shape := chosen.get(Target.OPTIONS, {}).get(AS_JSON):
        listed = dumps([{"name": call.name, "parameters": call.decode_arguments()} for call in reply.calls])
        reply = Message(listed if shape == "list" else reply.calls[0].arguments, reply.reasoning)
    lead = fill(spec, spec.reasoning[0].open) if chosen.get(Target.REASONING) is False else ""
    text = lead + write(spec, reply, seed=seed, opener=opener or lead, after_calls=afterword)
    if Target.ESCAPES not in chosen:
        return text
    escaped = _ESCAPABLE.sub(lambda found: json.dumps(found[0])[1:-1], text)
    return None if escaped == text or _ESCAPABLE.search(prose) else escaped


def _slipped(slip: Slip, spec: Spec, write_with: Callable[[Spec], str | None]) -> str | None:
    """Write the text with the slip. Return None if the slip changes nothing."""
    text, respelled = write_with(spec), slip.respell(spec)
    try:
        other = text if respelled is spec else write_with(respelled)
    except UnrenderError:  # The other syntax cannot hold this reply.
        return None
    changed = other and slip.edit(other)
    return None if changed == text else changed


def _body(chosen: Chosen, name: str) -> Object | None:
    options = {key: value for key, value in chosen.get(Target.OPTIONS, {}).items() if key != AS_JSON}
    if options.get("tool_choice") == NAMED_TOOL:
        options = {"tool_choice": {"type": "function", "function": {"name": name}}}
    history: list[Object] = []
    for number, role in enumerate(chosen.get(Target.HISTORY, ())):
        id = f"call{number:05}"
        if role == "tool":
            history += [Message("", calls=(Call(name, "{}", id),)).to_openai()]
            history += [{"role": role, "tool_call_id": id, "content": "x"}]
        else:
            history += [Message("x").to_openai(), {"role": role, "content": "x"}]
    return ClientRequest(chosen.get(Target.API), options, tuple(history)).to_body()


def _tools(name: str, schemas: dict[str, Any], choice: str | None, has_ping: bool) -> list[Object]:
    parameters: Object = {"type": "object", "properties": schemas, "required": list(schemas)}
    if "#/$defs/" in str(schemas):
        parameters["$defs"] = DEFINITIONS
    if choice == "optional":
        parameters |= {"properties": {"unused": _PLAIN.schema} | schemas, "required": []}
    elif choice == "reversed":
        parameters |= {"properties": dict(reversed(schemas.items())), "required": list(schemas)[::-1]}
    elif choice == "bare" and not schemas:
        parameters = {"type": "object"}
    # The other tools have the same keys with another type, so a parser that picks the wrong schema gets a wrong value.
    other = {"type": "object", "properties": {key: {"type": "boolean"} for key in schemas}}
    others = {"first": ["other"], "shorter": [name[:-1]], "longer": [f"{name}_all"]}.get(choice or "", [])
    offered = dict.fromkeys(others, other) | {name: parameters}
    if has_ping:
        offered["ping"] = {"type": "object", "properties": {"host": _PLAIN.schema}, "required": ["host"]}
    functions = ({"name": name, "description": "A tool.", "parameters": each} for name, each in offered.items())
    return [] if choice == "none" else [{"type": "function", "function": function} for function in functions]


class _Wording:
    """Chooses ordinary names, keys and words at random. With the seed 0, it chooses the shortest."""

    def __init__(self, seed: int) -> None:
        self._random = Random(seed) if seed else None

    def pick(self, words: list[str]) -> str:
        return self._random.choice(words) if self._random else words[0]

    def keys(self, number: int) -> list[str]:
        return self._random.sample(_KEYS, number) if self._random else _KEYS[:number]

    def fill(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.fill(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.fill(item) for item in value]
        if not isinstance(value, str):
            return value
        first, *others = value.split("…")
        return first + "".join(self.pick(_WORDS) + piece for piece in others)


def _arguments(recipe: Recipe, chosen: Chosen, wording: _Wording) -> dict[str, Typed]:
    if Target.NO_ARGUMENTS in chosen:
        return {}
    values: list[Typed] = [mutation.choice for mutation in recipe.mutations if mutation.target is Target.VALUE]
    values = values or [_PLAIN]
    if Target.JOINED in chosen and (strings := [typed for typed in values if typed.schema == _PLAIN.schema]):
        joined = _PLAIN._replace(value="".join(typed.value for typed in strings))
        values = [joined, *(typed for typed in values if typed not in strings)]
    if chosen.get(Target.NESTED) == "array":
        values = [Typed([value], {"type": "array", "items": schema}) for value, schema in values]
    elif Target.NESTED in chosen:
        values = [Typed({"k": value}, {"type": "object", "properties": {"k": schema}}) for value, schema in values]
    before, after = ([_PLAIN] * (side in chosen.get(Target.NEIGHBOURS, ())) for side in ("before", "after"))
    values = [*before, *values, *after]
    keys = wording.keys(len(values))
    keys[len(before)] = chosen.get(Target.KEY, keys[len(before)])
    return {key: Typed(wording.fill(value), schema) for key, (value, schema) in zip(keys, values, strict=True)}


def _spelled(spec: Spec, place: int) -> Spec:
    """Return a spec that writes the chosen spelling of a call, and does not move text behind the calls."""
    lead = spec.render.lead if spec.messages.open else ""  # In other formats, the lead could be read as content.
    calls = tuple(syntax._replace(open=syntax.open[place:]) for syntax in spec.calls[:1])
    return spec._replace(calls=calls, render=spec.render._replace(lead=lead, content_last=False))


def _gap(spec: Spec, reply: Message, afterword: str) -> str:
    """Return the newlines around the calls, which separate the text before from the text after."""
    calls = write(spec, reply._replace(reasoning=""), after_calls=afterword)
    calls = calls.removeprefix(reply.content or "").removesuffix(afterword)
    return "\n" * (len(calls) - len(calls.strip("\n")))
