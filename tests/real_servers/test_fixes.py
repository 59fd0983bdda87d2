"""The fix that `check` prints for a staged fault makes the fault go, on the real server."""

import json
import re
import shlex
import time
from contextlib import closing
from dataclasses import replace

import pytest

from proxy_setup import proxy_to
from real_servers import TEMPLATE
from real_servers.faults import FAULTS, FILES
from real_servers.staging import Servers, with_fix
from unrender_cli import checks
from unrender_cli.core.lookup import load_table

pytestmark = pytest.mark.real_servers

REMEDIES = load_table(checks.__file__, "remedies.toml")


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with closing(Servers(tmp_path_factory.mktemp)) as started:
        yield started


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """The user's working folder."""
    folder = tmp_path_factory.mktemp("files")
    for name, text in FILES.items():
        (folder / name).write_text(text)
    return folder


@pytest.fixture
def attempt(servers, files, run, monkeypatch):
    monkeypatch.chdir(files)

    def attempt(staged):
        """Send the request. Return the reply that the client got, and the findings of `check`."""
        setup = staged.setup
        server, first_lines = servers.start(setup, files)
        body, start = {"model": server.model, **setup.body}, server.log.stat().st_size
        if staged.evidence == "log":
            _, reply = server.send(setup.path, body)
            time.sleep(1)  # A server writes its last lines after it has answered.
            evidence = first_lines + server.log.read_bytes()[start:]
        else:
            with proxy_to(server.url, "--raw") as proxy:
                _, reply = replace(server, url=proxy.url).send(setup.path, body)
                evidence = proxy.record()
        template = files / "template.jinja" if "template.jinja" in setup.flags else setup.template
        (files / "served.jinja").write_text(template if isinstance(template, str) else template.read_text())
        checked = run("check", *(each.format(template="served.jinja") for each in staged.options), stdin=evidence)
        print(reply[-1500:], json.dumps(checked.only["findings"], indent=1), sep="\n")
        return reply, checked.only["findings"]

    return attempt


def save_template(step, run, files):
    """Run the step's command, if it has one. A local folder stands in for the repository, to stay offline."""
    if command := re.search(r"`unrender (derive (\S+) .*?) > (\S+)`", step):
        (files / command[2]).mkdir(parents=True, exist_ok=True)
        (files / command[2] / "chat_template.jinja").write_text(TEMPLATE)
        (files / command[3]).write_text(run(*shlex.split(command[1])).out)


def received(reply):
    """Say what the client got. This reads the reply of any API without unrender's help."""
    text = name = arguments = ""
    for line in re.findall(r"(?m)^(?:data: )?(\{.*)", reply):
        body = json.loads(line)
        choice = (body.get("choices") or [body])[0]
        message = choice.get("message") or choice.get("delta") or {}
        blocks = body.get("output") or body.get("content") or []
        blocks += [part for block in blocks if block["type"] == "message" for part in block["content"]]
        text += (message.get("content") or "") + "".join(block.get("text", "") for block in blocks)
        calls = [call["function"] for call in message.get("tool_calls") or ()]
        for call in calls + [block for block in blocks if "name" in block]:
            name += call.get("name") or ""
            arguments += str(call.get("arguments") or call.get("input") or "")
    if "<" in text:
        return "markup"
    return "call" if name == "find_train" and "Kobe" in arguments else "answer" if text.strip() else "nothing"


def as_pattern(text):
    """Make a pattern of a row's text. A step may lose sentences, so only its first sentence counts."""
    text = text.removeprefix("Try the server's newest release. ")  # Advice on a known release replaces this.
    first_sentence = text.removeprefix("… ").partition(". ")[0].replace("{{", "{").replace("}}", "}")
    return "(?s:.*)".join(map(re.escape, re.split(r"\{\w+\}", first_sentence)))


@pytest.mark.parametrize("name", FAULTS)
def test_the_printed_fix_works(name, attempt, run, files):
    staged = FAULTS[name]
    _, findings = attempt(staged)
    assert findings, "check found nothing"
    first = findings[0]
    assert (first["kind"], bool(first["fix"])) == (staged.kind, True), "check gave no fix for this fault"
    for row in (row for rows in REMEDIES.values() for row in rows if name in row.get("tests", ())):
        assert re.search(as_pattern(row.get("step", "")), first["next_step"]), "another row was printed"
        assert re.fullmatch(as_pattern(row["fix"]), first["fix"]), "another row was printed"

    save_template(first["next_step"], run, files)
    reply, findings = attempt(staged._replace(setup=with_fix(staged.setup, first["fix"])))
    left = [each["kind"] for each in findings if each["severity"] != "note" or each["kind"] == staged.kind]
    assert (received(reply), left) == (staged.wants, []), "the fix did not work"
