"""Chooses the tokens of the scripted model. The files of this folder run in the servers' own environment."""

import json
import os
from functools import cache
from pathlib import Path

from tokenizers import Tokenizer

MODEL = Path(os.environ["SCRIPTED_MODEL"])
END_TOKEN = json.loads((MODEL / "config.json").read_text())["eos_token_id"]


@cache
def _tokenizer():
    return Tokenizer.from_file(str(MODEL / "tokenizer.json"))


def reply_to(prompt_ids):
    """Return the token ids of the reply to this prompt, with the end token."""
    prompt = _tokenizer().decode(list(prompt_ids), skip_special_tokens=False)
    replies = json.loads(Path("replies.json").read_text())
    cue = max((cue for cue in replies if cue in prompt), key=lambda cue: prompt.rfind(cue) + len(cue), default=None)
    return [*_tokenizer().encode(replies.get(cue, "OK."), add_special_tokens=False).ids, END_TOKEN]
