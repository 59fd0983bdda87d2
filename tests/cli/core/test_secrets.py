import json
from itertools import product

import pytest

import unrender
from cli.generations import generation_of
from unrender_cli import inputs
from unrender_cli.core.records import record
from unrender_cli.core.secrets import (
    Known,
    conceal,
    hide_credentials,
    in_headers,
    mask_private,
    tools_without_credentials,
    without_credentials,
)
from unrender_cli.core.secrets.posting import credentials_in
from unrender_cli.core.stdio import shortened

KEY = "q7Zw4key9"
FUNCTION = {"name": "send", "parameters": {"properties": {"headers": {"description": "On page one"}, "token": {}}}}


@pytest.mark.parametrize(
    "tool",
    [
        {"type": "mcp", "authorization": KEY},
        {"type": "mcp", "headers": {"X-Anything": KEY}},
        {"type": "mcp", "server_url": f"https://mcp.example.com/s/{KEY}/mcp"},
        {"type": "mcp", "server_url": f"https://mcp.example.com?k={KEY}"},
        {"type": "mcp", "server_url": f"https://ann:{KEY}@mcp.example.com"},
        {"type": "url", "name": "crm", "url": "https://mcp.example.com", "authorization_token": KEY},
        {"type": "function", "function": {"name": "f", "connection": {"apiKey": KEY}}},
        {"type": "shell", "environment": {"domain_secrets": [{"name": "A", "value": KEY}]}},
    ],
)
def test_a_tools_credentials_are_hidden_wherever_a_generation_has_them(tool):
    tools = [tool, {"type": "function", "function": FUNCTION, "cache_control": {}}]
    request = {"tools": tools, "mcp_servers": [tool], "api_key": KEY, "max_tokens": 9, "messages": [{"password": "x"}]}
    generation = generation_of("", kind="proxy", tools=tools, request=request)
    saved = record(conceal(generation), unrender.parse(""))
    assert KEY not in json.dumps(saved)
    assert saved["tools"][1] == tools[1] == saved["request"]["tools"][1]
    assert (saved["request"]["max_tokens"], saved["request"]["messages"]) == (9, [{"password": "x"}])
    assert KEY in json.dumps(tool)


def test_plain_functions_are_not_copied():
    tools = [{"type": "function", "function": FUNCTION}, FUNCTION]
    assert tools_without_credentials(tools) is tools


@pytest.mark.parametrize(
    "text",
    [
        'curl -H "Authorization: Bearer {}" -d @body.json',
        "curl -H 'x-api-key: {}' localhost",
        "> authorization: Basic {}\n> accept: */*",
        "curl -u ann:{} localhost",
        '"name": "Authorization",\n  "value": "Bearer {}"',
        "headers={{'x-goog-api-key': '{}'}}",
        r'"{{\"authorization\": \"{}\"}}"',
        "Cookie: a=1; session={}",
        "POST https://ann:{}@example.com/v1",
        "POST /v1/models/m:generate?alt=sse&key={}&x=1",
        "llama-server --api-key {} -m m.gguf",
        "non-default args: {{'api_key': ['{}']}}",
        "Incorrect API key provided: {} and more",
    ],
)
def test_a_credential_in_a_text_is_hidden_and_the_rest_stays(text):
    shown = hide_credentials(text.format(KEY))
    assert shown.replace("Cookie: ", "Cookie: a=1; session=") == text.format("[hidden]")
    assert KEY not in mask_private(text.format(KEY))


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("Write to ann.lee@mail.example.org.", "Write to xxx.xxx@xxxx.xxxxxxx.org."),
        (r'"To:\nann@example.com"', r'"To:\nxxx@xxxxxxx.com"'),
        ('{"path": "/home/ann/a.txt"}', '{"path": "/home/xxx/a.txt"}'),
        (r"C:\\Users\\Ann\\a.txt", r"C:\\Users\\xxx\\a.txt"),
        ('{"password": "open sesame 1", "n": 2}', '{"password": "xxxx xxxxxx 0", "n": 2}'),
        ("<parameter=password>\nsesame\n</parameter>", "<parameter=password>\nxxxxxx\n</parameter>"),
        ("export DB_PASSWORD=sesame", "export DB_PASSWORD=xxxxxx"),
        ("sk-abcdefgh12345678abcd", "xx-xxxxxxxx00000000xxxx"),
    ],
)
def test_masking_keeps_lengths_and_syntax(text, masked):
    assert mask_private(text) == masked


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>{"name": "get_token", "arguments": {"max_tokens": 5}}</tool_call>',
        "The bearer of a task-list.",
        "@a.route",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert hide_credentials(text) == mask_private(text) == text


def test_a_rows_own_columns_stay_but_for_credentials(run):
    own = {"url": "https://example.com/page", "env": "prod", "headers": ["name", "age"], "token": "the"}
    sent = {"headers": {"Authorization": KEY}, "body": {"tools": [{"server_url": f"https://example.com/{KEY}"}]}}
    done = run("parse", "-o", "record", stdin={"raw": "Hi", "sent": sent, **own})
    assert own.items() <= done.only.items() and KEY not in done.out


NAMES = [
    *("password", "Passwd", "db_pass", "PGPASSWORD", "clientSecret", "secret_key", "api_key", "apiKey", "APIKey"),
    *("x-goog-api-key", "Ocp-Apim-Subscription-Key", "Helicone-Auth", "AWS_SECRET_ACCESS_KEY", "GITHUB_TOKEN"),
    *("accessToken", "spring.datasource.password", "OPENAI_API_KEY_2", "credentials", "X-Gateway-Key", "passphrase"),
]
VALUES = [KEY, "made-up-key-for-tests", "swordfish", "Zm9v/YmFy+cXV4==", "p@ss!w0rd#7", "20240817"]
BINDINGS = [
    *("{}={}", "export {}='{}'", '{} = "{}"', "{}: {}", "a: 1\n  {}: {}\n  b: 2", "{}: |\n  {}\nb: 2", "{} => '{}'"),
    *('{{"{}": "{}", "n": 1}}', "{{'{}': '{}'}}", "{{'{}': b'{}'}}", "{{'{}': ['first-1-of-2', '{}']}}"),
    *("f({}='{}', n=1)", "{}=SecretStr('{}')", '{}: str = "{}"', 'env["{}"] = "{}"', "map[{}:[{}] n:[1]]"),
    *("run --{} {} --port 80", "run --{}={}", "run --{} '{}'", "['run', '--{}', '{}']", "/v1?a=1&{}={}&b=2"),
    *("-H '{}: Bearer {}'", "Server=db;{}={};Port=1", '{{"name": "{}", "value": "{}"}}', "- name: {}\n  value: {}"),
    *("with {} '{}';", "configure set {} {}"),
    *("<{0}>{1}</{0}>", '<add key="{}" value="{}"/>', '<parameter name="{}" string="true">{}</parameter>'),
    *("<arg_key>{}</arg_key>\n<arg_value>{}</arg_value>", '{{{}:<|"|>{}<|"|>}}', "<parameter={}>\n{}\n</parameter>"),
]
ESCAPINGS = [str, json.dumps, lambda text: json.dumps(json.dumps(text)), repr]


@pytest.mark.parametrize("binding", BINDINGS)
def test_any_value_of_any_credentials_name_is_hidden_in_any_syntax(binding):
    for name, value, escaped in product(NAMES, VALUES, ESCAPINGS):
        text, wanted = (escaped(binding.format(name, each)) for each in (value, "[hidden]"))
        shown = hide_credentials(text)
        assert shown == wanted.replace("first-1-of-2", "[hidden]")
    assert hide_credentials(shown) == shown
    assert value not in mask_private(text) and len(mask_private(text)) == len(text)


@pytest.mark.parametrize(
    "text",
    [
        *("The token {} has expired", "bad key '{}'", "the password is {}.", "[(b'authorization', b'Basic {}')]"),
        *('req.set("X-Api-Key", "{}")', "postgres://ann:{}@db:5432/app", "redis://:{}@cache", "mysql -u root -p{} db"),
        *("docker login -u ann -p {}", "token={0} was sent, but {0} is unknown", "ann:{}@tcp(db)/app"),
        *("proxy=ann:{}@gate:3128", "echo {} | sudo -S id", "UID=a;PWD={{{}}};", "serve --api-key $OWN {} --port 1"),
        '{{"value": "{}", "name": "apiKey"}}',
        "-----BEGIN PRIVATE KEY-----{}-----END PRIVATE KEY-----",
    ],
)
def test_a_key_is_hidden_where_only_its_neighbours_show_it(text):
    assert hide_credentials(text.format(KEY)) == text.format("[hidden]")


@pytest.mark.parametrize(
    "text",
    [
        *("max_tokens=4096, n_tokens = 12345678, token_ids=[151645, 8]", "eos_token='<|im_end|>' bos_token: <s>"),
        *("EOS token = 151645 '<|im_end|>'", "unexpected token: x", "Unexpected token 'abc1234x' in JSON"),
        *("api_key=None, password=null, hf_token=True, secret=''", 'password: {"type": "string"}', "PWD=/srv/app"),
        *('"required": ["password", "username"]', "'password' is a required property", "--api-key is required"),
        *("Invalid API key: please check your settings", "Authorization: missing", "Authorization: Bearer $API_KEY"),
        *('api_key=os.environ["API_KEY"]', "f(api_key=api_key, password=self.password)", "api_key: YOUR_API_KEY"),
        *("key not found key=qwen3.attention.head_count", "error: missing key 'rope_theta2'", "KeyError: 'tools'"),
        *(
            "request chatcmpl-7f3a9c1b2d4e failed",
            "sha256:9f86d081884c7d659a2feaa0c55ad015",
            "prompt_cache_key=a1b2c3d4",
        ),
        *("/models/hf_qwen3_8b_instruct_awq/model.gguf", "xai-org/grok-2", "tokenizer=Qwen/Qwen3-8B", "signal: killed"),
        *("image:1.2@sha256:9f86d081", "token: 'hello'", "reset the password for Ann", "serve --api-key $KEY model"),
        *("http://127.0.0.1:8080/v1?user=a@b", "ssh://git@host/repo", "docker run -u 1000:1000 -p 80:80 image"),
        *(
            "--ssl-keyfile /etc/tls/key.pem --num-key-value-heads 8",
            "bypass=1 passed: 12 author: Ann2000 design=a1b2c3d4",
        ),
    ],
)
def test_what_is_no_credential_stays(text):
    assert hide_credentials(text) == text


def test_a_key_is_hidden_where_a_quote_was_cut_in_its_middle():
    key = "q7Zw4" + "abcdefghij" * 12 + "9key9end"
    quote = shortened(f"I do not know {key}, sorry", 120)
    assert hide_credentials(quote, Known([key])) == "I do not know [hidden]…[hidden], sorry"


def test_a_gateways_key_is_known_under_any_header():
    sent = {"Helicone-Auth": "Bearer first-key", "X-Gate": "second9key", "Authorization": "Basic YW5uOnRoaXJkLWtleQ=="}
    sent |= {"Content-Type": "application/json", "X-Request-Id": "a1b2c3d4e5", "Cookie": "lang=english; s=fourth4key"}
    error = "a1b2c3d4e5, application/json, english: first-key second9key third-key fourth4key"
    shown = hide_credentials(error, Known(in_headers(sent.items())))
    assert shown == "a1b2c3d4e5, application/json, english:" + " [hidden]" * 4


@pytest.mark.parametrize("is_request", [True, False])
@pytest.mark.parametrize(
    "part",
    [
        {"headers": {"Accept": "*/*", "X-Own": KEY}},
        {"request_headers": [{"name": "Authorization", "value": f"Bearer {KEY}"}]},
        {"headers": [["x-api-key", KEY]]},
        {"rawHeaders": ["Authorization", f"Bearer {KEY}"]},
        {"headers": [f"Authorization: Bearer {KEY}"]},
        {"sent": [["accept", "*/*"], ["api-key", KEY]]},
        {"argv": ["serve", "--api-key", KEY]},
        {"env": [{"name": "HF_TOKEN", "value": KEY}]},
        {"sources": [{"name": "a", "type": "search", "parameters": {"login": {"type": "key", "key": KEY}}}]},
        {"extra": {"database": f"postgres://ann:{KEY}@db/app"}},
        {"error": f"I do not know {KEY}", "apiKey": KEY},
    ],
)
def test_a_credential_is_hidden_in_any_structure(part, is_request):
    assert KEY not in json.dumps(without_credentials(part, is_request=is_request))


@pytest.mark.parametrize("is_request", [True, False])
def test_messages_schemas_and_settings_stay(is_request):
    said = f"Log in with password={KEY}"
    schema = {"type": "object", "properties": {"password": {"type": "string"}}, "required": ["password", "user2024"]}
    body = {
        "messages": [{"role": "user", "content": said}],
        "question": said,
        "history": [{"role": "user", "content": said}],
        "tools": [{"name": "a", "parameters": schema}, {"name": "b", "parameters": {"password": "string"}, "x": 1}],
        "response_format": {"type": "json_schema", "json_schema": {"schema": schema}},
        "eos_token": "<|im_end|>",
        "stop_token_ids": [1],
        "prompt_cache_key": "a1b2c3d4",
        "api_key": None,
    }
    assert without_credentials(body, is_request=is_request) == body


ERROR = f"I do not know {KEY}"
ERROR_BODY = json.dumps({"error": {"message": ERROR}})
EVIDENCE = {
    "curl -v": f"> POST /v1/chat/completions HTTP/1.1\n> X-Api-Key: {KEY}\n>\n< HTTP/1.1 401 No\n<\n{ERROR_BODY}\n",
    "own header": f"> POST /v1/messages HTTP/1.1\n> X-Gate: {KEY}\n>\n< HTTP/1.1 401 No\n<\n{ERROR_BODY}\n",
    "query": f"> POST /v1/messages?code={KEY} HTTP/1.1\n>\n< HTTP/1.1 401 No\n<\n{ERROR_BODY}\n",
    "report": f'It fails:\n\n```\nopenai.APIError: {ERROR}\n```\n\nI ran:\n\n```\nOpenAI(api_key="{KEY}")\n```\n',
    "log": f"INFO 05-11 08:30:40 [utils.py:233] non-default args: {{'api_key': ['{KEY}']}}\n"
    + "INFO 05-11 08:30:41 [loggers.py:1] Engine 000: idle\n" * 30_000
    + f"run.sh: line 3:  77 Killed                  vllm serve m {KEY}\n",
    "record": json.dumps({"version": 1, "raw": "Hi", "api_key": KEY, "server_notes": {"error": ERROR}}),
    "batch": json.dumps({"custom_id": "a", "response": None, "error": {"message": ERROR}, "token": KEY}),
}


@pytest.mark.parametrize("kind", EVIDENCE)
def test_a_key_from_another_place_of_the_input_is_hidden_in_a_quote(kind, tmp_path):
    (path := tmp_path / ("report.md" if kind == "report" else "input")).write_text(EVIDENCE[kind])
    quoted = [getattr(item, "events", item) for item in inputs.read([str(path)])]
    assert "[hidden]" in repr(quoted) and KEY not in repr(quoted)


@pytest.mark.parametrize(
    "command", [("parse", "-o", "record"), ("parse", "-o", "pretty"), ("check", "-o", "pretty"), ("check",)]
)
def test_no_command_prints_a_key_that_an_error_repeats(run, command):
    done = run(*command, stdin=EVIDENCE["curl -v"], columns=200)
    assert "I do not know [hidden]" in done.out + done.err and KEY not in done.out + done.err


def test_a_url_that_is_given_for_a_file_loses_its_password(run):
    done = run("parse", f"ftp://ann:{KEY}@localhost/a.log")
    assert "ann:[hidden]@localhost" in done.err


@pytest.mark.parametrize(
    ("text", "is_refused"),
    [
        (f"cd work\ncurl localhost/v1/chat/completions -H 'x-api-key: {KEY}' -d @body.json", True),
        (f"I ran this and got nothing:\n```\ncurl localhost/completion -H 'x-api-key: {KEY}'\n```", True),
        (f"You can use curl for that.\ncurl localhost/v1/chat/completions -H 'x-api-key: {KEY}'", False),
        (f'client = OpenAI(api_key="{KEY}")\nclient.models.list()', True),
        ("cd work\ncurl localhost/v1/chat/completions -H 'x-api-key: $KEY' -d @body.json", False),
        (f"Send it like this:\n```sh\ncurl localhost/v1/chat/completions -H 'x-api-key: {KEY}'\n```", False),
        (f"<think>Easy.</think>\ncurl localhost/v1/chat/completions -H 'x-api-key: {KEY}'", False),
        (f"export DB_PASSWORD={KEY}", False),
    ],
)
def test_a_request_with_a_key_is_not_taken_for_an_answer(text, is_refused, tmp_path):
    (path := tmp_path / "input").write_text(text)
    [item] = inputs.read([str(path)])
    assert KEY not in repr(item) if is_refused else item.raw == text


def test_a_password_in_a_call_is_masked_in_every_format():
    arguments = {"user": "ann", "password": "open sesame", "options": {"apiToken": 'pl"ugh-é'}, "pin": 73914}
    call = {"type": "function", "function": {"name": "log_in", "arguments": json.dumps(arguments)}}
    tried = 0
    for format in unrender.all_formats():
        try:
            raw = unrender.render({"role": "assistant", "content": None, "tool_calls": [call]}, format)
        except unrender.RenderError:
            continue
        tried += 1
        shown = mask_private(raw, credentials_in(unrender.parse(raw, format).message))
        assert not any(part in shown for part in ("sesame", "ugh", "73914")), shown
        [masked] = unrender.parse(shown, format).message["tool_calls"]
        assert json.loads(masked["function"]["arguments"]).keys() == arguments.keys(), shown
    assert tried > 40


def test_shrink_masks_a_password_wherever_the_reply_repeats_it(run):
    raw = '<think>Try plugh.</think><tool_call>{"name": "log_in", "arguments": {"pass": "plugh"}}</tool_call>'
    sent = {"tool_calls": [{"function": {"name": "log_in", "arguments": {"pass": "xyzzy"}}}]}
    done = run("shrink", "-o", "markdown", stdin={"raw": raw, "server_message": sent})
    assert "Try xxxxx." in done.out and "plugh" not in done.out and "xyzzy" not in done.out


def test_the_short_option_for_a_hub_token_is_hidden():
    assert hide_credentials(f"llama-server -hft {KEY} -c 4096") == "llama-server -hft [hidden] -c 4096"
    assert without_credentials({"argv": ["-hft", KEY]}, is_request=False) == {"argv": ["-hft", "[hidden]"]}
    others = "llama-server -hf org/model-7b -hff model-q4.gguf --alias my-hft run2026a"
    assert hide_credentials(others) == others
