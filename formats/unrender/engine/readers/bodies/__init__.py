"""One reader for each way to write a call's arguments. To add a body, add a reader and a row here."""

from collections.abc import Callable

from unrender.engine.readers.bodies.literals import read_json, read_keywords, read_nothing, read_object
from unrender.engine.readers.bodies.tags import read_elements, read_tags
from unrender.engine.readers.call import OpenCall
from unrender.engine.scan.scanner import Reader
from unrender.spec import Body

BODIES: dict[Body, Callable[[OpenCall], Reader[None]]] = {
    "object": read_object,
    "json": read_json,
    "gemma": read_json,
    "python": read_keywords,
    "tags": read_tags,
    "elements": read_elements,
    "none": read_nothing,
}
