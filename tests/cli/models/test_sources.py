import json
import struct
from pathlib import Path

import gguf
import pytest

from library.templates.authoring import ACME, SAMPLES, chat
from unrender import UnrenderError
from unrender_cli.models import Model
from unrender_cli.models.sources import is_model_id, read_model

RESPONSE_TEMPLATE = SAMPLES.parent / "response_templates" / "station.json"
NAMED = [{"name": "default", "template": "plain"}, {"name": "tool_use", "template": "tools"}]


def write_gguf(path, template, **options):
    writer = gguf.GGUFWriter(path, "llama", **options)
    writer.add_token_list(["<a>", "<b>", "<stop>"])
    writer.add_token_scores([0.0, 0.5, 1.0])
    writer.add_token_types([1, 4, 3])
    writer.add_eos_token_id(2)
    writer.add_chat_template(template)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return str(path)


def write_config(folder, **config):
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return str(folder / "tokenizer_config.json")


def test_a_config_gives_the_template_for_tools_and_the_tokens(tmp_path):
    path = write_config(tmp_path, chat_template=NAMED, eos_token={"content": "<stop>"}, add_bos_token=True)
    assert read_model(path)[:4] == ("tools", None, {"eos_token": "<stop>"}, {})


def test_the_end_token_comes_from_the_config(tmp_path):
    path = write_config(tmp_path, chat_template=chat("{{ m.content }}", end="{{ eos_token }}"), eos_token="<stop>")
    assert Model(path).format().spec.end == ("<stop>",)


def test_a_template_file_overrides_the_config_beside_it(tmp_path):
    path = write_config(tmp_path, chat_template="old", eos_token="<stop>")
    (tmp_path / "chat_template.jinja").write_bytes(b"\xef\xbb\xbfnew\r\nline")
    assert read_model(path)[:4] == read_model(str(tmp_path))[:4] == ("new\nline", None, {"eos_token": "<stop>"}, {})


@pytest.mark.parametrize("order", gguf.GGUFEndian)
def test_gguf(tmp_path, order):
    path = write_gguf(tmp_path / "model.gguf", NAMED, endianess=order)
    added = {"<b>": False, "<stop>": True}
    assert read_model(path)[:4] == read_model(str(tmp_path))[:4] == ("tools", None, {"eos_token": "<stop>"}, added)


@pytest.mark.parametrize("name", ["imatrix.gguf", "a-mmproj.gguf", "mtp-a.gguf", "dflash-a.gguf", "eagle3-a.gguf"])
def test_a_side_file_is_not_the_model(tmp_path, name):
    write_gguf(tmp_path / name, "draft")
    write_gguf(tmp_path / "zebra.gguf", "model")
    assert read_model(str(tmp_path)).chat_template == "model"


def test_the_processor_gives_a_template_only_where_the_tokenizer_has_none(tmp_path):
    write_config(tmp_path, chat_template=None)
    for name in ("chat_template.json", "processor_config.json", "tokenizer_config.json"):
        (tmp_path / name).write_text(json.dumps({"chat_template": name}))
        assert read_model(str(tmp_path)).chat_template == name


def test_a_config_says_which_tokens_are_special(tmp_path):
    added = {"7": {"content": "<call>", "special": False}, "8": {"content": "<stop>", "special": True}}
    path = write_config(tmp_path, chat_template="text", added_tokens_decoder=added, extra_special_tokens=["<eye>"])
    assert read_model(path).added_tokens == {"<call>": False, "<stop>": True, "<eye>": True}
    (tmp_path / "tokenizer.json").write_text(json.dumps({"added_tokens": [{"content": "<ear>", "special": False}]}))
    assert Model(path).added_tokens == Model(str(tmp_path)).added_tokens == read_model(path)[3] | {"<ear>": False}


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.gguf", b"GGUF" + struct.pack("<IQQ", 3, 0, 1), "is truncated"),
        ("a.gguf", b"GGUF" + struct.pack("<IQQ", 3, 0, 2**60), "entries"),
        ("a.gguf", b"GGUF" + struct.pack("<IQQQ", 3, 0, 1, 2**60), "larger than"),
        ("a.gguf", b"GGUF" + struct.pack("<IQQ", 9, 0, 0), "versions"),
        ("a.gguf", b"GGUF" + struct.pack("<IQQ", 3, 0, 0), "no chat template"),
        ("a.json", b'{"chat_template": 7}', "no chat template"),
        ("a.json", b'{"chat_template": ', "not JSON"),
        ("a.json", b"[]", "expected a JSON object"),
        ("a.jinja", b"Dear reader", "not a chat template: it does not write the user's message"),
    ],
)
def test_a_bad_source_is_refused(tmp_path, name, data, cause):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(UnrenderError, match=f"{name}: .*{cause}"):
        Model(str(tmp_path / name)).format()


def test_a_mistyped_path_is_no_model_id(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models").mkdir()
    assert is_model_id("acme/model-1.5B")
    assert not any(map(is_model_id, ["models/acme", "acme/chat.jinja", "./acme", "a/b/c", "acme"]))


def test_a_response_template_comes_before_the_chat_template(tmp_path):
    response_template = json.loads(RESPONSE_TEMPLATE.read_text())
    path = write_config(tmp_path, chat_template=Path(ACME).read_text(), response_template=response_template)
    for source in (path, str(RESPONSE_TEMPLATE)):
        assert json.loads(Model(source).format().source) == response_template


@pytest.mark.parametrize(
    ("command", "expected"),
    [("parse", '"name":"find_train"'), ("replay", '"name":"find_train"'), ("detect", '"acme"'), ("check", '"acme"')],
)
def test_every_command_takes_a_template(run, command, expected):
    done = run(command, "--template", ACME, SAMPLES / "exact.txt")
    assert done.status == 0
    assert expected in done.out
