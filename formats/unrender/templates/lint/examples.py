"""The messages and tools from which `lint` builds its conversations."""

from collections.abc import Sequence
from typing import Any

from unrender.message import Call

ChatMessage = dict[str, Any]
Conversation = Sequence[ChatMessage]

# Texts that read naturally in a report, and that no template contains.
RULES, LATER_RULES = "You help train passengers.", "Keep your answers brief."
THOUGHT, PREAMBLE = "The timetable knows.", "Let me see."
ANSWER, LATER_ANSWER = "It goes at noon.", "It is often late."
QUESTIONS = ("When is the train?", "And the next train?", "And the last train?")
KEY, VALUES, RESULTS = "station", ("Rotterdam", "Salzburg"), ("Departs 12:05.", "A seat costs 14.")
CALLS = (
    Call.of("next_trains", {KEY: VALUES[0]}, "call00001"),  # Mistral's templates take only ids of this length.
    Call.of("seat_price", {KEY: VALUES[1]}, "call00002"),
)
STRING = {"type": "string", "description": "A town on the line."}

SYSTEM: ChatMessage = {"role": "system", "content": RULES}
ANSWERED: ChatMessage = {"role": "assistant", "content": ANSWER}
ASKED: list[ChatMessage] = [{"role": "user", "content": question} for question in QUESTIONS]

WITH_SYSTEM = [SYSTEM, ASKED[0]]
FOLLOW_UP = [ASKED[0], ANSWERED, ASKED[1]]
TWO_ANSWERS = [ASKED[0], ANSWERED, ANSWERED | {"content": LATER_ANSWER}, ASKED[1]]


def tool(name: str, description: str, properties: dict[str, Any]) -> dict[str, Any]:
    parameters = {"type": "object", "properties": properties, "required": [*properties][:1]}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


TOOLS = [tool(CALLS[0].name, "Lists the trains.", {KEY: STRING}), tool(CALLS[1].name, "Gives fares.", {KEY: STRING})]
