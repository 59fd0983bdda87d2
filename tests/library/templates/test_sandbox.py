import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from unrender import LimitError
from unrender.errors import TemplateError
from unrender.templates import sandbox
from unrender.templates.sandbox import MAX_TEMPLATE, ChatTemplate


def render(source, **variables):
    return ChatTemplate(source).render(**variables)


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("  {% if true %}\na\n  {% endif %}\nb", "a\nb"),
        ("{% for n in range(9) %}{% if n == 2 %}{% break %}{% endif %}{{ n }}{% endfor %}", "01"),
        ("{% generation %}a{% endgeneration %}", "a"),
        ("{{ {'b': '<é>', 'a': 1} | tojson }}", '{"b": "<é>", "a": 1}'),
        ("{{ strftime_now('%Y-%m-%d %H:%M') }}", "2025-01-01 00:00"),
        ("{{ bos_token + eos_token }}", ""),
    ],
)
def test_the_environment_is_that_of_transformers(source, text):
    assert render(source) == text


def test_chance_plays_no_part():
    template = ChatTemplate("{{ range(99999) | random }}")
    assert template.render() == template.render()


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("\n{% if %}", "line 2: Expected an expression"),
        ("\n\n{{ raise_exception('no system role') }}", "line 3: no system role"),
        ("{{ ''.__class__.__mro__ }}", "unsafe"),
        ("{{ [].append(1) }}", "unsafe"),
        ("{% include 'pyproject.toml' %}", "no loader"),
    ],
)
def test_an_error_names_its_line_and_cause(source, cause):
    with pytest.raises(TemplateError, match=cause):
        render(source)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the address space")
@pytest.mark.parametrize(
    "source",
    [
        "{{ ('x' * 10**9) | length }}",
        "{% set n = namespace(s='x') %}{% for _ in range(30) %}{% set n.s = n.s ~ n.s %}{% endfor %}",
        "{{ '%999999999s' % 'x' }}",
        "{{ '{:>999999999}'.format('x') }}",
        "{{ 'x' | center(999999999) }}",
    ],
)
def test_memory_is_bounded(source):
    with pytest.raises(LimitError, match="needs more than 256 MiB"):
        render(source)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("{% for _ in range(99999) %}{% for _ in range(99999) %}{% endfor %}{% endfor %}", "runs too long"),
        ("{% for _ in range(99999) %}{{ 'x' * 99 }}{% endfor %}", "writes more than 1 MiB"),
        ("{{ range(10**9) | list }}", "too large"),
        pytest.param("x" * (MAX_TEMPLATE + 1), "larger than 1 MiB", id="long source"),
    ],
)
def test_time_and_size_are_bounded(source, cause):
    with pytest.raises(LimitError, match=cause):
        render(source)


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGSTOP")
@pytest.mark.parametrize("text", ["short", pytest.param("x" * 100_000, id="more than a pipe holds")])
def test_a_worker_that_does_not_answer_is_killed(monkeypatch, text):
    template = ChatTemplate("{{ text }}")
    monkeypatch.setattr(sandbox, "_SECONDS", 0)
    template._worker._process.send_signal(signal.SIGSTOP)
    with pytest.raises(LimitError, match="runs too long"):
        template.render(text=text)


def test_one_thread_watches_the_worker_until_the_template_is_dropped():
    earlier = set(threading.enumerate())
    template = ChatTemplate("text")
    template.render()
    (watchdog,) = set(threading.enumerate()) - earlier
    del template
    watchdog.join(30)
    assert not watchdog.is_alive()


def test_endless_recursion_is_an_error_of_one_rendering():
    template = ChatTemplate("{% macro again() %}{{ again() }}{% endmacro %}{{ again() if deep else 'flat' }}")
    with pytest.raises(TemplateError, match="line 1: it recurses"):
        template.render(deep=True)
    assert template.render(deep=False) == "flat"


def test_a_long_message_raises_the_bounds():
    assert render("{{ text }}", text="é\ud800" * 2**20) == "é\ud800" * 2**20


def test_threads_can_share_a_template():
    template = ChatTemplate("{{ x }}")
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda x: template.render(x=x), range(400))) == list(map(str, range(400)))
