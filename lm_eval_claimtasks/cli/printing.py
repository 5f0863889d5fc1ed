"""Output that a program reads."""

import json
import sys
from collections.abc import Sequence


def print_output(output: str, remarks: Sequence[str]) -> None:
    """The remarks go to standard error, so that the output can be parsed."""
    print(output.removesuffix("\n"))
    for remark in remarks:
        print(remark, file=sys.stderr)


def print_json(value: object, remarks: Sequence[str] = ()) -> None:
    print_output(json.dumps(value, indent=2), remarks)
