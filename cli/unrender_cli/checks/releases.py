from typing import NamedTuple
class Row(NamedTuple):
    format: str
