"""Draws random recipes, and turns each into a generation with its tools and its expected message."""

from collections.abc import Iterator
from itertools import count, cycle
from random import Random
from typing import Any, NamedTuple

from unrender import Format
from unrender.message import Call, Message
from unrender.spec import Spec
from unrender.writing.calls import fill
from unrender.writing.turn import write
from unrender_cli.core.generation import Generation, Request, Saved, Source, Text, origin_of
from unrender_cli.fuzzing.ambiguity import AmbiguityCheck
from unrender_cli.fuzzing.mutations import DEFINITIONS, Mutation, Target, Typed, all_mutations
from unrender_cli.parsing.chunking import chunker

_NAMES = ["f", "find_train", "write_file", "search", "run_query", "send_mail", "getWeather"]
_KEYS = ["a", "b", "c", "d", "path", "query", "text", "limit", "city", "old_string", "userId", "body"]
_WORDS = ["x", "north", "Bergen", "the late train", "two seats", "Price lists", "report", "check it twice"]
_PLAIN = Typed("…", {"type": "string"})
_PLAIN_CALL = Call.of("ping", {"host": "x"})
_TEXTS = {Target.REASONING, Target.BEFORE, Target.AFTER, Target.ANSWER}
_OF_CALLS = set(Target) - {Target.PROSE, Target.ANSWER, Target.OPENED, Target.REASONING, Target.CHUNKS}
_OF_ARGUMENTS = {Target.VALUE, Target.KEY, Target.JOINED, Target.NESTED, Target.NEIGHBOURS}
_MORE_MUTATIONS = (0, 0, 1, 1, 2, 3, 5)


class Recipe(NamedTuple):
    mutations: tuple[Mutation, ...]
    wording: int = 0  # Seeds the ordinary words. 0 gives the shortest.
    id: str = ""
    base_mutations: tuple[Mutation, ...] = ()  # Mutations that every recipe of a run has, and that are never blamed.

    @property
    def names(self) -> set[str]:
        return {mutation.name for mutation in self.mutations}

    def __str__(self) -> str:
        return " + ".join(mutation.name for mutation in self.mutations) or "the plainest reply"

    def without(self, names: set[str]) -> "Recipe":
        return self._replace(mutations=tuple(mutation for mutation in self.mutations if mutation.name not in names))


class Corpus:
    def __init__(self, format: Format, seed: int) -> None:
        self.format, self._seed = format, seed
        self._random, self._ambiguity, self._tokens = Random(seed), AmbiguityCheck(format), chunker()
        usable = (
            (name, [mutation for mutation in mutations if self.generation(Recipe((mutation,)))])
            for name, mutations in all_mutations(format.spec, self._random).items()
        )
        self.mutations = {name: mutations for name, mutations in usable if mutations}
        self._by_target = {
            target: [each for each in self.mutations.values() if each[0].target is target] for target in Target
        }

    def plain_recipes(self) -> list[Recipe]:
        """List the simplest reply in each spelling, without reasoning and then with reasoning."""
        reasonings, spellings = (
            [(), *((mutation,) for mutations in self._by_target[target] for mutation in mutations)]
            for target in (Target.REASONING, Target.SPELLING)
        )
        return [Recipe((), id="plain", base_mutations=one + other) for one in reasonings for other in spellings]

    def __iter__(self) -> Iterator[tuple[Recipe, Generation]]:
        """Yield generations forever. Each mutation and each of its choices takes a turn, so no seed misses any."""
        random, numbers = self._random, count(1)
        turns = [cycle(mutations) for mutations in self.mutations.values()]
        while True:
            for turn in random.sample(turns, len(turns)):
                lead, id = next(turn), f"{self._seed}-{next(numbers)}"
                while not (generation := self.generation(recipe := self._draw(lead, id))):
                    pass
                yield recipe, generation

    def _draw(self, lead: Mutation, id: str) -> Recipe:
        random, mutations = self._random, [lead]

        def add(*targets: Target) -> None:
            if kinds := [kind for target in targets for kind in self._by_target[target]]:
                mutation = random.choice(random.choice(kinds))
                if not any(_clash(mutation, other) for other in mutations):
                    mutations.append(mutation)

        def number_of(*targets: Target) -> int:
            return sum(mutation.target in targets for mutation in mutations)

        for _ in range(random.choice(_MORE_MUTATIONS)):
            add(random.choice([Target.VALUE] * 6 + list(Target)))
        for _ in range(number_of(Target.NESTED) + 2 * number_of(Target.JOINED) - number_of(Target.VALUE)):
            add(Target.VALUE)
        if number_of(Target.OPENED):
            add(Target.REASONING)
        if number_of(Target.PROSE) and not number_of(*_TEXTS):
            add(*sorted(_TEXTS, key=lambda target: target.value))
        if number_of(Target.VALUE) > 1:  # Otherwise a value could be blamed only for being next to the other.
            mutations = [mutation for mutation in mutations if mutation.target is not Target.NEIGHBOURS]
            mutations.append(self._by_target[Target.NEIGHBOURS][0][-1])
        return Recipe(
            tuple(sorted(mutations, key=lambda mutation: mutation.target.value)), random.randrange(1, 2**32), id
        )

    def generation(self, recipe: Recipe) -> Generation | None:
        """Write the recipe's generation. Return None if the text would be ambiguous."""
        spec, wording = self.format.spec, _Wording(recipe.wording)
        chosen = {mutation.target: mutation.choice for mutation in (*recipe.base_mutations, *recipe.mutations)}
        arguments = _arguments(recipe, chosen, wording)
        schemas = {key: typed.schema for key, typed in arguments.items()}
        call = Call.of(
            chosen.get(Target.NAME) or wording.pick(_NAMES), {k: typed.value for k, typed in arguments.items()}
        )
        is_answer = Target.ANSWER in chosen or not spec.calls
        calls = (
            [] if is_answer else [call if letter == "t" else _PLAIN_CALL for letter in chosen.get(Target.CALLS, "t")]
        )
        has_texts = (Target.REASONING in chosen, is_answer or Target.BEFORE in chosen, Target.AFTER in chosen)
        reasoning, content, afterword = (wording.fill(chosen.get(Target.PROSE, "…")) * has for has in has_texts)
        reply = Message(content, reasoning, tuple(calls))
        if not self._ambiguity.is_unambiguous(reply, schemas | {"host": _PLAIN.schema}, afterword):
            return None

        spec = _spelled(spec, chosen.get(Target.SPELLING, 0))
        opener = fill(spec, spec.reasoning[0].open) if reasoning and Target.OPENED in chosen else ""
        raw = write(spec, reply, seed=recipe.wording, opener=opener, after_calls=afterword)
        gap = _gap(spec, reply, afterword) if content and afterword else ""
        tools = [_tool(call.name, schemas), *[_tool("ping", {"host": _PLAIN.schema})] * (_PLAIN_CALL in calls)]
        generation = Generation(
            recipe.id,
            Source("fuzz", 1),
            origin_of("text"),
            Text(raw),
            request=Request(tools if spec.calls else None, opener or None),
            saved=Saved(expected=reply._replace(content=content + gap + afterword or None)),
            finish="stop",
        )
        if Target.CHUNKS not in chosen:
            return generation
        return generation._replace(text=Text(raw, self._chunks(generation, chosen[Target.CHUNKS])))

    def _chunks(self, generation: Generation, size: int) -> list[str]:
        """Split the text into chunks of `size` tokens, or characters for 0. A marker is never split."""
        tokens, markers = list(self._tokens(generation, self.format)), self.format.markers
        if size:
            return ["".join(tokens[start : start + size]) for start in range(0, len(tokens), size)]
        return [piece for token in tokens for piece in ([token] if token in markers else token)]


def _clash(one: Mutation, other: Mutation) -> bool:
    targets = {one.target, other.target}
    if len(targets) == 1:
        return one.target is not Target.VALUE or one.name == other.name
    return bool(
        (Target.ANSWER in targets and targets & _OF_CALLS)
        or (Target.NO_ARGUMENTS in targets and targets & _OF_ARGUMENTS)
    )


class _Wording:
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


def _arguments(recipe: Recipe, chosen: dict[Target, Any], wording: _Wording) -> dict[str, Typed]:
    if Target.NO_ARGUMENTS in chosen:
        return {}
    values: list[Typed] = [mutation.choice for mutation in recipe.mutations if mutation.target is Target.VALUE] or [
        _PLAIN
    ]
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


def _tool(name: str, schemas: dict[str, Any]) -> dict[str, Any]:
    parameters = {"type": "object", "properties": schemas, "required": list(schemas)}
    if "#/$defs/" in str(schemas):
        parameters["$defs"] = DEFINITIONS
    return {"type": "function", "function": {"name": name, "description": "A tool.", "parameters": parameters}}


def _spelled(spec: Spec, place: int) -> Spec:
    """Return a spec that writes the chosen spelling of a call, and does not move text behind the calls."""
    lead = spec.render.lead if spec.messages.open else ""  # Elsewhere it could as well be content.
    calls = tuple(syntax._replace(open=syntax.open[place:]) for syntax in spec.calls[:1])
    return spec._replace(calls=calls, render=spec.render._replace(lead=lead, content_last=False))


def _gap(spec: Spec, reply: Message, afterword: str) -> str:
    """Return the newlines around the calls, which separate the text before from the text after."""
    calls = write(spec, reply._replace(reasoning=""), after_calls=afterword)
    calls = calls.removeprefix(reply.content or "").removesuffix(afterword)
    return "\n" * (len(calls) - len(calls.strip("\n")))
