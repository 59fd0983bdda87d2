"""Finds what shows by its own shape that it is a credential or a private detail."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from unrender_cli.core.secrets.names import is_placeholder

Span = tuple[int, int]


class Shape(NamedTuple):
    clues: tuple[str, ...]  # The pattern is compiled and tried only if the text holds one of these.
    pattern: str  # Its group is the secret.


_START = r"(?:(?<![\w-])|(?<=\\[nrt]))"


def _prefixed(prefixes: str, rest: str) -> Shape:
    clues = tuple(prefixes.split())
    return Shape(clues, rf"{_START}((?:{'|'.join(map(re.escape, clues))}){rest})")


def _option(commands: str, option: str) -> Shape:
    """A password after a short option, which means something else to other commands."""
    clues = tuple(commands.split())
    return Shape(clues, rf"""\b(?:{"|".join(clues)})\b[^\n|;&]{{0,200}}? {option}\\?["']?([^\s"'\\-][^\s"'\\]*+)""")


KEYS = (
    _prefixed("sk- gsk_ nvapi- pplx- csk- github_pat_ glpat- AIza ya29. sk_live_ sk_test_ rk_live_", r"[\w-]{16,}+"),
    _prefixed("ghp_ gho_ ghu_ ghs_ ghr_ xoxa- xoxb- xoxp- xoxs- xapp- whsec_ tvly- lsv2_ pypi-Ag", r"[\w-]{16,}+"),
    _prefixed("hf_ xai- r8_ fw_ npm_ dapi tgp_v1_ sk_", r"[A-Za-z\d]{16}[\w-]*+"),  # Names start like these too.
    _prefixed("AKIA ASIA", r"[A-Z\d]{16}\b"),
    _prefixed("eyJ", r"[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+"),
    Shape(("PRIVATE KEY",), r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----((?:[^-]|-(?!----))++)"),
    Shape(("earer ",), r"\b[Bb]earer ++(?=[\w.~+/-]{0,200}[\d_-])([\w.~+/-]{8,}+=*+)"),
)
IN_ADDRESSES_AND_COMMANDS = (
    Shape(("://", ":\\/\\/"), r""":\\?/\\?/[^\s/@:"']*+:(?!\d++[/,])([^\s"'\\]{1,300}?)@(?![^\s/@"',]{0,100}+@)"""),
    Shape(("://",), r"""://(?!git@)([^\s/@:"']++)@"""),
    Shape(("@",), r"""\w:([^\s:/@"']{1,200}+)@(?:tcp\(|(?!sha\d)[\w.-]{1,200}+:\d)"""),
    Shape(("/services/", "/webhooks/"), r"(?:slack\.com/services|discord\.com/api/webhooks)/([\w/-]++)"),
    Shape(("/bot",), r"/bot(\d++:[\w-]{20,}+)"),
    Shape(("-u", "-U", "-a "), r"""\s(?:-[uUa] *+|--(?:proxy-)?user[ =]++)[\w.@'"-]*+:(?!//|\d++\s)([^\s"'\\]++)"""),
    Shape(
        ("-stdin", "sudo -S", "--with-token"),
        r"""\becho (?:-n )?\\?["']?([^\s"'\\|]++)\\?["']? *+\|[^\n|]{0,200}?(?:-stdin|sudo -S|--with-token)""",
    ),
    _option("login sshpass mongosh", "-p[ =]?"),
    _option("mysql mysqldump mysqladmin mariadb", "-p"),
    _option("redis-cli", "-a "),
)
PRIVATE_DETAILS = (
    Shape(("@",), r"(?:\\[nrt]|(?<![\w.+-]))([\w.+-]++@[\w-]++(?:\.[\w-]++)*)(?=\.[a-zA-Z]{2})"),
    Shape(("/home/", "Users"), r"""(?:/home/|/Users/|\b[A-Za-z]:\\++Users\\++)([^\s/\\"'`<>:,;)]++)"""),
)


def shaped_values(text: str, shapes: tuple[Shape, ...]) -> Iterator[Span]:
    for clues, pattern in shapes:
        if any(map(text.__contains__, clues)):
            yield from (found.span(1) for found in re.finditer(pattern, text) if not is_placeholder(found[1]))
