"""What `unrender parse` does with records, done with transformers. Arguments: TEMPLATES.json RECORDS.jsonl"""

import sys
from importlib import import_module
from pathlib import Path

import orjson


def main(templates_path: str, records_path: str) -> None:
    parse_response = import_module("transformers.utils.chat_parsing").parse_response
    templates = orjson.loads(Path(templates_path).read_bytes())
    with open(records_path, "rb") as lines:
        for record in map(orjson.loads, lines):
            message = parse_response(record["raw"], templates[record["format"]], prefix="", tools=record["tools"])
            for index, call in enumerate(message.get("tool_calls", ())):
                call["id"] = f"call_{record['id']}_{index}"
                call["function"]["arguments"] = orjson.dumps(call["function"]["arguments"]).decode()
            sys.stdout.buffer.write(orjson.dumps(message, option=orjson.OPT_APPEND_NEWLINE))


if __name__ == "__main__":
    main(*sys.argv[1:])
