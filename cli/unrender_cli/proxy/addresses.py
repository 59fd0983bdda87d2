"""Where the proxy sends requests, and whose requests it takes."""

import ipaddress
from base64 import b64encode
from urllib.parse import unquote

from yarl import URL

from unrender import UnrenderError


class Upstream:
    """The server behind the proxy. Its URL may hold credentials, so only `origin` is ever shown."""

    def __init__(self, given: str) -> None:
        try:
            self._url = URL(given if "://" in given else f"http://{given}")
            is_usable = self._url.scheme in ("http", "https") and self._url.host and self._url.port
        except ValueError:
            is_usable = False
        if not is_usable:
            raise UnrenderError("the server's URL must look like http://127.0.0.1:11434")
        self.origin = self._url.origin()
        self._base = self._url.raw_path.rstrip("/")
        user, password = self._url.user or "", self._url.password or ""
        basic = b64encode(f"{user}:{password}".encode()).decode()
        self.authorization = f"Basic {basic}" if user or password else None
        self.has_credentials = bool(self.authorization or self._url.raw_query_string)
        self.secrets = [password or user, basic, *self._url.query.values()]

    def address_of(self, target: URL) -> URL | None:
        """Return the server's URL for a request's path and query, or None if the path leaves the base path."""
        path = target.raw_path
        if not path.startswith("/") or (self._base and ".." in unquote(path).replace("\\", "/").split("/")):
            return None
        # A client may repeat the end of the URL's path, such as /v1.
        slashes = (at for at, character in enumerate(self._base) if character == "/")
        cut = next((at for at in slashes if f"{path}/".startswith(f"{self._base[at:]}/")), len(self._base))
        query = "&".join(filter(None, (target.raw_query_string, self._url.raw_query_string)))
        return URL(f"{self.origin}{self._base[:cut]}{path}{'?' * bool(query)}{query}", encoded=True)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return f".{host.lower().removesuffix('.')}".endswith(".localhost")


def names_loopback(authority: str) -> bool:
    """Whether the value of a Host header, or of an Origin without its scheme, names this machine."""
    try:
        return is_loopback(URL(f"http://{authority}").host or "")
    except ValueError:
        return False


def is_web_page(origin: str) -> bool:
    """Whether an Origin header is that of a page from elsewhere. Desktop programs have schemes of their own."""
    scheme, _, authority = origin.partition("://")
    return origin == "null" or (scheme in ("http", "https") and not names_loopback(authority))
