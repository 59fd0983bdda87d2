"""The tools that a system turn lists. They give types to the arguments of the calls that follow."""

import re
from typing import Any

from unrender_cli.core.lookup import dig, json_object, list_at, text_at
from unrender_cli.inputs.pending import tools_in

_NAME = re.compile(r"<name>([^<]*+)</name>(?:\n<type>(string|integer|number|boolean|array|object)</type>)?")


def listed_tools(text: str) -> list[Any] | None:
    """Read the tools from one JSON list, from lines of JSON, or from Qwen3-Coder's tags."""
    listed = list_at(json_object(f'{{"tools": {text}}}'), "tools")
    functions = [dig(tool, "function") or tool for tool in listed]
    if listed and all(text_at(each, "name") and isinstance(each.get("parameters"), dict) for each in functions):
        return listed
    return tools_in(text) or _tagged_tools(text)


def _tagged_tools(text: str) -> list[Any] | None:
    listing = text.partition("<tools>\n<function>")[2].partition("</tools>")[0]
    tools = []
    for function in listing.split("\n<function>"):
        names = [found.groups() for part in function.split("\n<parameter>") if (found := _NAME.search(part))]
        if names:
            properties = {name: {"type": kind} if kind else {} for name, kind in names[1:]}
            parameters = {"type": "object", "properties": properties}
            tools.append({"type": "function", "function": {"name": names[0][0], "parameters": parameters}})
    return tools or None
