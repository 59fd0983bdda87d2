"""Finds the credentials in a text, by the name that a value is bound to or by the value's own shape.

A binding is a name, a link and a value, in any syntax. The link is a sign such as `=`, a tag, a comma, or a space.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from unrender_cli.core.secrets.names import (
    STEMS,
    Marks,
    fits,
    has_stem,
    in_headers,
    is_placeholder,
    looks_like_a_key,
    marks,
)

Range = tuple[int, int]  # The start and the end of a value in a text.

_compiled = cache(re.compile)

_LOOK_BACK = 160
_QUOTE = r"""(?:\\{0,15}+["'`]|&quot;|&#3[49];|\\u002[27]|%22|[“”‘’])"""
_SPACE = r"(?:\s|\\{1,4}[nrt]){0,80}+"
_LINE_END = r"(?:\r?\n|\\{1,4}n)"
_TAG = r"<[^<>\n]{1,60}+>"
_SIGN = r"(?:=>|:=|[:=：](?![:=])|%3[AD])"
_END_OF_TAG = rf"(?:{_QUOTE}?(?: \w++={_QUOTE}\w*+{_QUOTE})?>|(?=</\w++>{_SPACE}<\w*value|<[|｜]))"
_NAME_END = rf"(?:{'|'.join(STEMS)})[a-z\d_-]{{0,40}}+"
# The first link that fits counts. Each is tried directly after the name.
_LINKS = "|".join(
    (
        rf"(?P<field>{_QUOTE}?,?{_SPACE}{_QUOTE}?[Vv]alue{_QUOTE}? *+[:=] *+)",
        rf"(?P<sign>{_QUOTE}?(?:\]|\*\*)?(?:: \w{{1,12}}(?= =))?[ \t]*+{_SIGN}(?:\*\* )?[ \t]*+)",
        rf"(?P<tag>{_END_OF_TAG}(?:{_SPACE}(?!<!){_TAG}){{0,3}}{_SPACE})",
        rf"(?P<comma>{_QUOTE},{_SPACE}(?=b?{_QUOTE}))",
        rf"(?P<space>{_QUOTE}?(?: (?:is|was|provided|given|used|received|of|to))?:?(?:[ \t]|\\\n)++\(?)",
    )
)
# What may stand before a value: a list's bracket, a wrapper such as `SecretStr(`, a format's own quote.
_OPENERS = (
    rf"(?:(?:[\[(]|[A-Z]\w{{0,20}}\(|\[\]string\{{){_SPACE}(?=b?{_QUOTE})|\[(?=\w)(?!hidden\])|<!\[CDATA\[)?"
    rf"(?:(?P<marker><\|[^<>\n]{{1,20}}>|<escape>|\{{(?=[^{{}}\n]++\}};))|[bru]?(?P<quote>{_QUOTE}))?"
)
_NEXT_LINE = rf"""(?:[|>]-?)?{_LINE_END}[ \t]++(?:- )?(?=[^\s:\\]++ *+(?:{_LINE_END}|\Z))"""  # In YAML.
_QUOTED_WORD = rf"""{_QUOTE}[^\s"'\\,:]{{4,100}}+{_QUOTE}"""
_VALUE_BEFORE_NAME = rf"""[Vv]alue{_QUOTE}?[:=] ?{_QUOTE}([^"'\\]++){_QUOTE},? ?{_QUOTE}?(?:[Nn]ame|[Kk]ey)\W++\Z"""
_NEXT_ITEM = rf"{_QUOTE},{_SPACE}(?=b?{_QUOTE})"
_SCHEME = r"(?i:bearer|basic|token|api-?key|key|bot|negotiate|ssws)(?: ++|%20)(?=\S)"
# A value without quotes may hold a sign such as `&` or `,`, unless the next binding or the value's end follows.
_BARE_VALUE = (
    r"""(?:[^\s"'`\\,;&<)}\]]|[,;&](?![\w.-]{1,40}+[:=]|quot;)(?=[\w!@#$%^*])|[)}\]<](?=[\w!@#$%^*])(?!\w++>))++"""
)
_HEADER_VALUE = r"""(?:[^\s"'\\]|(?<=[;,]) |(?<==)"[^"\n]*+"(?=[,;\r\n]|\Z))++"""
_WITH_PARAMETERS = r"(?:Digest|OAuth|AWS4[\w-]*+) ++"
_STATUS_WORDS = (
    r"(?i)missing|invalid|required|expired|failed|failure|error|denied|incorrect|wrong|unset|not|no|yes|ok|on|off"
    r"|enabled|disabled|unauthorized|forbidden|optional|present|set|int|bool|object|unknown"
)


class Bound(NamedTuple):
    span: Range
    may_be_prose: bool  # A plain word without quotes, which must not be looked for elsewhere.


def find_credentials(text: str) -> tuple[list[Range], list[Range]]:
    """Find the credentials. The second list has those that are plain words, which are not looked for elsewhere."""
    bound = list(_bound_values(text))
    spans = [each.span for each in bound if not each.may_be_prose]
    return [*spans, *_shaped_values(text, _CREDENTIAL_SHAPES)], [each.span for each in bound if each.may_be_prose]


def find_private_details(text: str) -> Iterator[Range]:
    return _shaped_values(text, _PRIVATE_DETAILS)


def _bound_values(text: str) -> Iterator[Bound]:
    """The places of the values that are bound to a credential's name."""
    if not has_stem(text.lower()):
        return
    lowered = text.encode("ascii", "replace").lower().decode()  # Unlike `str.lower`, this keeps every position.
    position = 0
    while found := _compiled(_NAME_END).search(lowered, position):
        start, position = max(found.start() - _LOOK_BACK, 0), found.end()
        lead = text[start:position]
        if "alue" in lead and (span := _value_before(lead)):
            yield Bound((start + span[0], start + span[1]), False)
        elif link := _compiled(_LINKS).match(text, position):
            values, position = _values_after(link, lead)
            yield from values


def _value_before(lead: str) -> Range | None:
    """The value of a pair that has its name last. `lead` ends with the name."""
    name, before = _name_in(lead)
    found = _compiled(_VALUE_BEFORE_NAME).search(before) if marks(name) is Marks.SURELY else None
    return found.span(1) if found and not is_placeholder(found[1]) else None


def _values_after(link: re.Match[str], lead: str) -> tuple[list[Bound], int]:
    """The values after a link, and where to search on. `lead` ends with the name."""
    name, before = _name_in(lead)
    text, kind = link.string, link.lastgroup
    sureness = _sureness(name, before, link)
    values: list[Bound] = []
    position, is_list = link.end(), False
    if kind == "sign" and (next_line := _compiled(_NEXT_LINE).match(text, position)):
        position = next_line.end()
    while sureness and (opener := _compiled(_OPENERS).match(text, position)):
        start = opener.end()
        if scheme := _compiled(_SCHEME).match(text, start):
            start = scheme.end()
        is_quoted = bool(opener["quote"] or opener["marker"]) or kind == "tag"
        if sureness is Marks.MAYBE:
            end = _bare_end(text, start, 300)
            if not (fits(name, text[start:end]) if kind == "sign" else looks_like_a_key(text[start:end])):
                break
            end = _bare_end(text, start)
        elif is_quoted:
            end = _quoted_end(text, start, opener["quote"] or opener["marker"] or "<")
        else:
            start, end = _unquoted_span(text, start, name, before)
            if not scheme and _is_prose_or_code(text, (start, end), name, link[0]):
                return values, end
        if not is_placeholder(value := text[start:end]):
            values.append(Bound((start, end), not (is_quoted or scheme) and value.isalpha() and " " in link[0]))
        while kind == "space" and name.startswith("-") and looks_like_a_key(more := _next_word(text, end)):
            start, end = end + 1, end + 1 + len(more)  # An option may take several keys.
            values.append(Bound((start, end), False))
        is_list = is_list or opener[0].startswith(("[", "("))
        if not (is_list and (item := _compiled(_NEXT_ITEM).match(text, end))):
            return values, end
        position = item.end()
    return values, link.start()


def _name_in(lead: str) -> tuple[str, str]:
    """The name at the end of a text, and what stands before the name."""
    start = len(lead) - len(re.split(r"[^\w.-]", lead[::-1], maxsplit=1, flags=re.ASCII)[0])
    if lead[start - 1 : start + 1] in ("\\n", "\\t", "\\r"):
        start += 1
    return lead[start:], lead[:start]


def _sureness(name: str, before: str, found: re.Match[str]) -> Marks:
    """How surely the value is a credential, by the name and by how tightly the link binds."""
    sureness, link = marks(name), found.lastgroup
    if sureness is Marks.MAYBE and name.isalpha() and before.endswith(" "):  # As in "API key" and "unexpected token".
        sureness = marks(f"{before[:-1].rpartition(' ')[2].lower()} {name.lower()}")
    if not sureness:
        return sureness
    is_option = name.startswith("-")
    if name.lower() in ("key", "token", "sig", "signature") and before.endswith(("?", "&")) and link == "sign":
        return Marks.SURELY
    if name in ("--token", "--pass"):
        return Marks.SURELY
    if link == "tag" and (before.endswith("</") or not re.search(rf"<[^<>]*+\Z|<[^<>]++>{_SPACE}\Z", before)):
        return Marks.NOTHING
    if link == "comma":  # A pair, as opposed to a list of names.
        is_first = bool(re.search(rf"[\[(]{_SPACE}b?{_QUOTE}\Z", before))
        if not is_option and not (is_first and ("-" in name or name.lower() in ("authorization", "cookie"))):
            return Marks.MAYBE
    if link != "space" or is_option or before.endswith(("ENV ", "setenv ", "setx ", " set ")):
        return sureness
    is_quoted = found[0].startswith(" ") and _compiled(_QUOTED_WORD).match(found.string, found.end())
    return sureness if is_quoted else Marks.MAYBE


def _next_word(text: str, end: int) -> str:
    found = _compiled(r" ([\w-]++)(?!\S)").match(text, end)
    return found[1] if found else ""


def _bare_end(text: str, start: int, most: int | None = None) -> int:
    found = _compiled(_BARE_VALUE).match(text, start, start + most if most else len(text))
    return start + len(found[0].rstrip(".:")) if found else start


def _quoted_end(text: str, start: int, opener: str) -> int:
    """Where the closing quote starts. Without one, the value ends with its line."""
    if opener == "<":
        closer = r"<[/|｜]|\]<\]|\]\]>|\\{1,4}n"
    elif opener[-1] in "\"'`":  # A quote inside the value has more backslashes than the opening quote.
        closer = rf"(?<!\\)(?:\\{{{2 * len(opener)}}})*+{re.escape(opener)}"
    else:
        closer = re.escape({"“": "”", "‘": "’", "{": "}"}.get(opener, opener))
    found = _compiled(rf"{closer}|[\r\n]").search(text, start)
    return found.start() if found else len(text)


def _unquoted_span(text: str, start: int, name: str, before: str) -> Range:
    parameters = _compiled(_WITH_PARAMETERS).match(text, start)
    if parameters or name.lower().endswith("cookie"):
        found = _compiled(_HEADER_VALUE).match(text, parameters.end() if parameters else start)
        return found.span() if found else (start, start)
    is_own_line = "\n" in before and not before.rpartition("\n")[2].strip(" \t-")
    if is_own_line and (phrase := _compiled(r"(?m)[a-z]++(?: \w++){1,7}$").match(text, start)):
        return phrase.span()
    return start, _bare_end(text, start)


def _is_prose_or_code(text: str, span: Range, name: str, link: str) -> bool:
    """Whether a value without quotes is the start of a sentence, an expression or another option."""
    value, after = text[span[0] : span[1]], text[span[1] : span[1] + 2]
    if value.startswith(("{", "[", "<", "--")) or value.lower() == name.lower() or re.fullmatch(_STATUS_WORDS, value):
        return True
    if re.match(r"[A-Za-z_.]++[(\[]|(?:self|os|args|config|settings|process)\.[A-Za-z_.]++\Z", value):
        return True
    if name.startswith("-") and link.isspace():  # As in "--api-key is required".
        return value.startswith("-") or value in ("is", "was", "to", "or", "and", "must", "option", "flag", "argument")
    is_word = value.isalpha() and value[1:] == value[1:].lower()
    return link.endswith(" ") and (is_word or len(value) < 4) and bool(re.match(" [a-z]", after))


class Shape(NamedTuple):
    keywords: tuple[str, ...]  # The pattern is compiled and tried only if the text holds one of these.
    pattern: str  # Its group is the secret.


_START = r"(?:(?<![\w-])|(?<=\\[nrt]))"


def _prefixed(prefixes: str, rest: str) -> Shape:
    keywords = tuple(prefixes.split())
    return Shape(keywords, rf"{_START}((?:{'|'.join(map(re.escape, keywords))}){rest})")


def _option(commands: str, option: str) -> Shape:
    """A password after a short option, which means something else to other commands."""
    keywords = tuple(commands.split())
    return Shape(
        keywords, rf"""\b(?:{"|".join(keywords)})\b[^\n|;&]{{0,200}}? {option}\\?["']?([^\s"'\\-][^\s"'\\]*+)"""
    )


_CREDENTIAL_SHAPES = (
    _prefixed("sk- gsk_ nvapi- pplx- csk- github_pat_ glpat- AIza ya29. sk_live_ sk_test_ rk_live_", r"[\w-]{16,}+"),
    _prefixed("ghp_ gho_ ghu_ ghs_ ghr_ xoxa- xoxb- xoxp- xoxs- xapp- whsec_ tvly- lsv2_ pypi-Ag", r"[\w-]{16,}+"),
    _prefixed("hf_ xai- r8_ fw_ npm_ dapi tgp_v1_ sk_", r"[A-Za-z\d]{16}[\w-]*+"),  # Names start like these too.
    _prefixed("AKIA ASIA", r"[A-Z\d]{16}\b"),
    _prefixed("eyJ", r"[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+"),
    Shape(("PRIVATE KEY",), r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----((?:[^-]|-(?!----))++)"),
    Shape(("earer ",), r"\b[Bb]earer ++(?=[\w.~+/-]{0,200}[\d_-])([\w.~+/-]{8,}+=*+)"),
    # In addresses and commands.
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
_PRIVATE_DETAILS = (
    Shape(("@",), r"(?:\\[nrt]|(?<![\w.+-]))([\w.+-]++@[\w-]++(?:\.[\w-]++)*)(?=\.[a-zA-Z]{2})"),
    Shape(("/home/", "Users"), r"""(?:/home/|/Users/|\b[A-Za-z]:\\++Users\\++)([^\s/\\"'`<>:,;)]++)"""),
)


def _shaped_values(text: str, shapes: tuple[Shape, ...]) -> Iterator[Range]:
    for keywords, pattern in shapes:
        if any(map(text.__contains__, keywords)):
            yield from (found.span(1) for found in re.finditer(pattern, text) if not is_placeholder(found[1]))


# As `curl -v` prints a header that it sends, and as a command gives one.
_SENT_HEADER = r"""(?:\n> |-H ++["']|--header[ =]["'])([\w-]++): *+([^\n"']++)"""
_QUERY = r"""(?:POST|curl) [^\n?]{0,300}+\?([^\s"']++)"""


def in_printed_requests(text: str) -> list[str]:
    if not any(keyword in text for keyword in ("> POST ", "curl ", "--header")):
        return []
    parameters = (
        pair for query in re.findall(_QUERY, text) for pair in re.findall(r"(?:\A|&)([^&=]++)=([^&]++)", query)
    )
    return in_headers([*re.findall(_SENT_HEADER, text), *parameters])
