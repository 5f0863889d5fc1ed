"""Output that a program reads."""

import json
import sys
from collections.abc import Sequence


def print_output(output: str, remarks: Sequence[str]) -> None:
    """For output that a program reads, so the remarks go apart."""
    print(output.removesuffix("\n"))
    for remark in remarks:
        print(remark, file=sys.stderr)


def print_json(value: object, remarks: Sequence[str] = ()) -> None:
    print_output(json.dumps(value, indent=2), remarks)
