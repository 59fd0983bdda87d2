"""Finds a model's templates in a file, a folder or a Hugging Face repository. Nothing in them is imported or run."""

import json
import os
import re
from collections.abc import Callable, Mapping
from glob import glob
from typing import Any, NamedTuple

from unrender import UnrenderError
from unrender_cli import inputs
from unrender_cli.core.lookup import list_at
from unrender_cli.models import gguf, hub

_MODEL_ID = re.compile(r"\w[\w.-]*/[\w.-]+")
_FILE_SUFFIXES = (".json", ".jinja", ".jinja2", ".j2", ".gguf", ".txt")
_CONFIG = "tokenizer_config.json"
# In transformers' order: a later file overrides an earlier one, and the template for tools overrides the default.
_TOKENIZER_FILES = (_CONFIG, "chat_template.jinja", "additional_chat_templates/tool_use.jinja")
# The first wins (transformers, processing_utils.py). With tools, vLLM prefers the tokenizer's (renderers/hf.py).
_PROCESSOR_FILES = ("processor_config.json", "chat_template.json")
# Parts of the names of GGUF files that are not the model (llama.cpp, common/download.cpp).
_SIDE_FILES = ("mmproj", "imatrix", "mtp-", "dflash-", "eagle3-", "dspark-")

Config = dict[Any, Any]  # As in tokenizer_config.json.
_TEMPLATE_FILE = object()  # The key for the template's path in a `Config`. No JSON file can have this key.


class ModelFiles(NamedTuple):
    chat_template: str | None
    response_template: dict[str, Any] | None
    tokens: dict[str, str]  # By role, such as `eos_token`.
    added_tokens: dict[str, bool]  # Whether each is special, so that a server leaves it out of the text.
    template_file: str | None  # The local file that holds nothing but the chat template.


def is_model_id(source: str) -> bool:
    """Return whether the source names a repository. A mistyped path must not go to the network."""
    is_path = os.path.isdir(os.path.dirname(source)) or source.endswith(_FILE_SUFFIXES)
    return bool(_MODEL_ID.fullmatch(source)) and not is_path


def read_model(source: str) -> ModelFiles:
    if is_model_id(source):
        config = _read_repository(source)
    elif os.path.isdir(source):
        config = _read_folder(source)
    elif os.path.basename(source) == _CONFIG and os.path.isfile(source):
        config = _read_folder(os.path.dirname(source))  # Newer models keep the chat template beside it.
    else:
        config = _read_file(source)
    chat_template, response_template = _choose_template(config.get("chat_template")), config.get("response_template")
    if chat_template is None and response_template is None:
        raise UnrenderError(f"{source}: no chat template was found there, and no response template either")
    texts = {key: value.get("content") if isinstance(value, dict) else value for key, value in config.items()}
    tokens = {key: token for key, token in texts.items() if str(key).endswith("_token") and isinstance(token, str)}
    template_file = None if is_model_id(source) else config.get(_TEMPLATE_FILE)
    return ModelFiles(chat_template, response_template, tokens, _added_tokens(config), template_file)


def _added_tokens(config: Config) -> dict[str, bool]:
    by_id = config.get("added_tokens_decoder")
    described = list(by_id.values()) if isinstance(by_id, dict) else list_at(config, "added_tokens")
    listed = [*list_at(config, "additional_special_tokens"), *list_at(config, "extra_special_tokens")]
    special = {token: True for token in listed if isinstance(token, str)}
    return special | {
        str(each.get("content")): bool(each.get("special")) for each in described if isinstance(each, dict)
    }


def tokenizer_tokens(source: str) -> dict[str, bool]:
    """Read the added tokens in a local model's tokenizer.json, where transformers 5 keeps them. This is slow."""
    path = os.path.join(os.path.dirname(source) if os.path.basename(source) == _CONFIG else source, "tokenizer.json")
    return _added_tokens(_read_file(path)) if os.path.isfile(path) else {}


def _choose_template(templates: Any) -> str | None:
    """Choose among named templates as for a request with tools."""
    if isinstance(templates, list):
        templates = {str(each.get("name")): each.get("template") for each in templates if isinstance(each, dict)}
    if isinstance(templates, Mapping):
        templates = templates.get("tool_use") or templates.get("default") or next(iter(templates.values()), None)
    return templates if isinstance(templates, str) and templates.strip() else None


def _read_repository(model: str) -> Config:
    repository = hub.Repository(model)
    config = _read_files(repository.locate)
    if not (config.get("chat_template") or config.get("response_template")):
        repository.raise_failure()
    return config


def _read_folder(folder: str) -> Config:
    config = _read_files(lambda name: path if os.path.isfile(path := os.path.join(folder, name)) else None)
    names = sorted(glob("*.gguf", root_dir=folder or None))
    weights = [name for name in names if not any(part in name for part in _SIDE_FILES)]
    if weights and not config.get("chat_template"):
        config.pop("chat_template", None)
        return gguf.read_config(os.path.join(folder, weights[0])) | config
    return config


def _read_files(locate: Callable[[str], str | None]) -> Config:
    config: Config = {}
    for path in filter(None, map(locate, _TOKENIZER_FILES)):
        config |= _read_file(path)
    for name in _PROCESSOR_FILES:
        if not config.get("chat_template") and (found := locate(name)):
            config["chat_template"] = _read_file(found).get("chat_template")
    return config


def _read_file(path: str) -> Config:
    if gguf.is_gguf(path):
        return gguf.read_config(path)
    text = inputs.read_text(path)
    if not (path.endswith(".json") or re.match(r'\s*\{\s*"', text)):
        return {"chat_template": text, _TEMPLATE_FILE: path}
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UnrenderError(f"{path}: this is not JSON: {error}") from None
    if not isinstance(document, dict):
        raise UnrenderError(f"{path}: expected a JSON object")
    return {"response_template": document} if "fields" in document else document
