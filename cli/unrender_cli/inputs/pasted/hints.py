"""Finds the server, its version, the model and the parsers in the prose and the commands of a report."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import unrender
from unrender import UnrenderError
from unrender_cli.core.servers import SERVERS, Server, known_server, outer_servers_first

_VERSION = r"v?(\d{1,2}\.\d{1,3}\.\d{1,3}(?:\.?(?:post|rc)\d+)?+)(?![.\w+-]*[\w+])"
_THEN_VERSION = (
    rf"""[*`]*(?:[ -]?(?:server|openai|version|is))*+[*`?]*(?:[ :=@(|`"*\[\n]|tag|release){{1,12}}{_VERSION}"""
)
_NAME = r"""[`"']?(\w[\w.:/@-]{0,120}\w)"""
_ARGUMENT = rf"""["']?(?:[ =:,]|\\?\n *+-?){{1,12}}+{_NAME}"""
# Servers whose flags unrender does not know.
_OTHER_SERVERS = (
    r"mindie|tgi\b|text-generation-inference|lmdeploy|tensorrt|trtllm|koboldcpp|tabbyapi|localai|llama.cpp.python|omlx"
    r"|vllm-mlx|xinference|ktransformers|ik_llama|mistral\.rs|dynamo"
)
_NAME_AND_NUMBER = r"(?<![\w.-])[A-Za-z]{3,12}+-?[A-Za-z]?\d(?:[.-]?[A-Za-z\d]){0,30}+"
_MAX_NAMES = 12
_MODEL_NAMES = (
    rf"(?:--model(?:[-_]path)?|\bvllm serve|\bollama (?:run|pull)| -hf){_ARGUMENT}",
    rf"(?im)^[-*#| ]*+(?:models?(?: name| used| id)?|模型)[*:：| \n]{{1,8}}+(?=\S*\d){_NAME}",
    r"(?<![\w.-])([\w.-]{1,120}\.gguf)\b",
    r"(?i)(?<![\w./-])((?:[\w.-]{1,40}+/)?[a-z][\w.-]{1,40}?[-:]e?\d+(?:\.\d)?b\b(?:[\w.-]{0,60}\w)?)",
)


def server_in(text: str, prose: str) -> Server:
    """Find the server that is named most often. The prose counts twice, since settings use names as labels."""
    both = f"{text}\n{prose}"
    named = Counter({name: _mentions(SERVERS[name].name_pattern, both) for name in outer_servers_first()})
    patterns = {name: SERVERS[name].version_pattern.replace("<version>", _THEN_VERSION) for name in +named}
    versions = {name: pattern and _newest(f"(?im){pattern}", text) for name, pattern in patterns.items()}
    name = max(versions, key=lambda name: (bool(versions[name]), named[name]), default=None)
    if name and not versions[name] and _mentions(_OTHER_SERVERS, both) > named[name]:
        name = None
    version = (versions[name] or None) if name else None
    models = (model for pattern in _MODEL_NAMES for model in _values(pattern, text))
    return Server(
        name,
        version and known_server(name).version_prefix + version,
        next(models, None) or _family_in(prose),
        _only(rf"(?:--tool[-_](?:call[-_])?parser|\btool_call_parser(?=['\"]?[=:])){_ARGUMENT}", text),
        _only(rf"(?:--reasoning[-_]parser|\breasoning_parser(?=['\"]?[=:])){_ARGUMENT}", text),
    )


def _family_in(prose: str) -> str | None:
    """Find a name such as `GLM-5`, which has no size."""
    for name in islice(dict.fromkeys(re.findall(_NAME_AND_NUMBER, prose)), _MAX_NAMES):
        with suppress(UnrenderError):
            unrender.get_format(name)
            return str(name)
    return None


def _mentions(pattern: str, text: str) -> int:
    return len(re.findall(rf"(?im)\b(?:{pattern})", text))


def _newest(pattern: str, text: str) -> str | None:
    """A report may also name the release that last worked, and the version of a client library."""
    found = (each for each in re.finditer(pattern, text) if not _is_a_library(text, each.start()))
    return max((each[1] for each in found), key=lambda name: [*map(int, re.findall(r"\d+", name))], default=None)


def _is_a_library(text: str, at: int) -> bool:
    line = text[max(at - 60, 0) : at].rpartition("\n")[2]
    return bool(re.search(r"(?i)\b(?:client|pypi|npm|sdk|library)\b|[a-z][-_]\Z", line))


def _only(pattern: str, text: str) -> str | None:
    """If a report names several values, nothing shows which value was in use."""
    values = set(_values(pattern, text))
    return values.pop() if len(values) == 1 else None


def _values(pattern: str, text: str) -> Iterator[str]:
    return (found[1] for found in re.finditer(pattern, text) if found[1] not in ("None", "null"))
