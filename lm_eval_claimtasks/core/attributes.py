"""Change an attribute of another library's object for the length of a call."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def overridden(owner: object, name: str, value: object) -> Iterator[None]:
    """For a public attribute or method. Afterwards the object is as it was."""
    own = vars(owner)
    before = {name: own[name]} if name in own else {}
    own[name] = value
    try:
        yield
    finally:
        del own[name]
        own.update(before)
