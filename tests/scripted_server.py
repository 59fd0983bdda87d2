"""A real llama.cpp or Ollama that recites one text, for tests marked `engines`."""

from contextlib import closing, contextmanager
from pathlib import Path
from unittest.mock import patch

from cli.generations import generation_of
from unrender_cli.backends import open_backend
from unrender_cli.core.options import Options, Settings
from unrender_cli.core.servers import Server
from unrender_cli.parsing.parsed import Parsed
from unrender_cli.parsing.pipeline import Pipeline

LLAMACPP, OLLAMA = "llama.cpp==b9222", "ollama==0.24.0"
TEMPLATE = Path(__file__).parent.parent / "samples/diff/json_calls.jinja"


@contextmanager
def scripted_server(name, raw):
    """The server's URL, and the path and body of a chat request that makes it generate `raw`, in Hermes' format.

    The request's messages and tools pick the text, so they must stay as they are.
    """
    server = Server(chat_template=TEMPLATE.read_text())
    case = Parsed(Pipeline(Options()), generation_of(raw, format="hermes", server=server))
    with closing(open_backend(name, Settings())) as backend:
        backend.parse(case)
        with patch.object(backend.server, "post", wraps=backend.server.post) as post:
            backend.parse(case)
        path, body, _ = next(call.args for call in reversed(post.call_args_list) if "chat" in call.args[0])
        body = {key: value for key, value in body.items() if "logprobs" not in key}
        yield f"http://127.0.0.1:{backend.server.port}", path, body
