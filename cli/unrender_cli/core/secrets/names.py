"""Which names mark a credential, and which words look like a key. A name is judged by its words, in any case style."""

import re
from collections.abc import Iterable
from enum import IntEnum
from functools import lru_cache


class Marks(IntEnum):
    """How surely a name marks a credential."""

    NOTHING = 0
    MAYBE = 1  # Such as `token` or `key`. The value decides.
    SURELY = 2


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_SHORT_OPTIONS = ("-hft",)  # llama.cpp's short form of `--hf-token`.
# Every name of a credential holds one of these, so a text without them needs no closer look.
STEMS = (*sorted(_words("key token secret pass pw auth cookie cred sig sess jwt bearer _pat")), *_SHORT_OPTIONS)
_SURE_ENDINGS = (
    *("password", "passwd", "passphrase", "passcode", "secret", "credential", "authorization", "cookie", "apikey"),
    *("accesskey", "secretkey", "privatekey", "authkey", "masterkey", "accesstoken", "authtoken", "apitoken"),
    *("refreshtoken", "sessiontoken", "bearertoken"),
)
_SURE_WORDS = _words("auth pwd pw cred jwt bearer")
_MAYBE_WORDS = _words("key token pass pat sig signature session sessid phpsessid authentication oauth")
# Words that may follow the word that decides, as in `api_key_value` or `DB_PASSWORD_PROD`.
_SUFFIXES = _words("value val str string text plain raw header base b hex prod production dev staging test old new v")
# Words before `key`, `token` or `pass` that show whether the name is a credential's.
_OF_CREDENTIALS = _words(
    "api access secret private subscription auth authorization oauth bearer refresh session security id master admin"
    " account client app consumer license signing encryption shared service virtual personal bot hf hub sas csrf xsrf"
    " db database user smtp proxy openai anthropic azure aws google gemini groq mistral openrouter deepseek litellm"
    " github gitlab slack stripe"
)
_OF_OTHER_THINGS = _words(
    "eos bos eot eom eog pad unk sep cls mask stop start end begin next last first max min num n per special added"
    " image video audio think thinking reasoning call prefix suffix middle pre suf mid lf unexpected expected unknown"
    " sampled draft new page cache primary foreign sort partition public idempotency object dict missing duplicate"
    " arg thought function forward no has use is add skip enable require requires allow include with"
)
_ORDINARY_HEADER_WORDS = _words(
    "id trace traceparent agent host origin referer accept content version beta model title stainless forwarded ch"
)
_LONGEST_NAME = 80
_WORD = r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+"
# Ids of requests and calls, hashes, files, numbers, times, and dotted names such as those of a model's tensors.
_NOT_A_KEY = (
    r"(?:chatcmpl|cmpl|req|resp|msg|call|toolu|sha\d+)[-_:].*|.*\.(?:gguf|json|safetensors|pem|py|txt|bin)"
    r"|[a-z][a-z\d_]*+(?:\.[a-z\d_]++)++|[a-z]++\d?(?:_[a-z]++\d?){1,2}|[\d.:/TZ+-]++[a-zµ]{0,2}"
)


@lru_cache(maxsize=4096)
def marks(name: str) -> Marks:
    """Judge a name such as `x-api-key`, `clientSecret`, `HF_TOKEN` or `max_tokens`."""
    name = name[-_LONGEST_NAME:]
    if not has_stem(name.lower()):
        return Marks.NOTHING
    if name in _SHORT_OPTIONS:
        return Marks.SURELY
    words = words_of(name)
    while len(words) > 1 and words[-1] in _SUFFIXES:
        words.pop()
    before, last = ["", "", *words][-2:]
    word = last.removesuffix("s") if not last.endswith("ss") else last
    if word.endswith(_SURE_ENDINGS) or word in _SURE_WORDS:
        return Marks.NOTHING if before in ("no", "has", "use", "is", "allow", "with") else Marks.SURELY
    if (before, last) in (("session", "id"), ("key", "id")):
        return Marks.MAYBE
    if word not in _MAYBE_WORDS or before in _OF_OTHER_THINGS or (last == "tokens" and before not in ("api", "auth")):
        return Marks.NOTHING
    is_variable_or_header = len(words) > 1 and (name.isupper() or words[0] == "x")
    if word in ("key", "token", "pass") and (before in _OF_CREDENTIALS or is_variable_or_header):
        return Marks.SURELY
    return Marks.MAYBE


def words_of(name: str) -> list[str]:
    return [word.lower() for word in re.findall(_WORD, name)]


def has_stem(lowered: str) -> bool:
    return any(map(lowered.__contains__, STEMS))


def is_ordinary(word: str) -> bool:
    return bool(re.fullmatch(_NOT_A_KEY, word))


def looks_like_a_key(word: str) -> bool:
    """Whether a word is unlike prose, a number, a path, an id and a name in a program."""
    if len(word) < 7 or not re.fullmatch(r"[\w+][\w+/=.~%:|!@#$*^-]*+", word, re.ASCII):
        return False
    if is_ordinary(word) or "://" in word:
        return False
    is_random = len(word) >= 12 and len(re.findall("[a-z][A-Z]", word)) >= len(word) // 5 + 1
    return bool(re.search(r"\d", word)) or word.count("-") >= 3 or is_random or bool(re.fullmatch("[a-z]{20,}", word))


def fits(name: str, value: str) -> bool:
    """Whether a value is a credential, where the name only may mark one. A model's token is shorter than these."""
    is_long_word = len(value) >= 12 and value.isascii() and value.isalpha() and name.lower().endswith(("token", "pass"))
    return is_long_word or looks_like_a_key(value)


def is_placeholder(value: str) -> bool:
    """Whether a value only stands for a credential, or says that there is none."""
    return bool(
        re.fullmatch(
            r"(?i:none|null|nil|undefined|true|false|empty|string|str|\[?(?:hidden|redacted|masked|filtered)\]?"
            r"|your[-_ ][a-z_ -]++|bearer|basic)"
            r"|\$[A-Z_][A-Z\d_]*+|\$[a-z_]++|\$[{(].*|\$env:\w++|%\w++%|<[^<>]*+>|\{++[\w. ]*+\}++|\W*+"
            r"|[~.]*+(?:/[a-z_.][a-z\d_.-]*+)++",
            value,
        )
    )


def in_headers(headers: Iterable[tuple[str, str]]) -> list[str]:
    """Find the credentials in headers or a query. A gateway may take its key under any name."""
    found = []
    for name, value in headers:
        if marks(name) or re.match(r"(?i)(?:bearer|basic) ", value):
            found.append(value)
        elif _ORDINARY_HEADER_WORDS.isdisjoint(words_of(name)):
            found += filter(looks_like_a_key, re.split(r"""[\s"',;{}]+""", value))
    return found
