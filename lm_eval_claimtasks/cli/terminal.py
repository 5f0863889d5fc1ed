"""Text from a user's data, made safe to print."""

import re

# All control characters but tab and newline, and those that change the direction of text.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def escaped(text: object) -> str:
    r"""With each control character spelled out, as in `\x1b`, so that no terminal acts on it."""
    return _CONTROLS.sub(lambda found: ascii(found[0]).strip("'"), str(text))
