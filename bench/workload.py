"""What the timing scripts share. They use the tests' loopback server and stand-in charts."""

import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests" / "helpers"))

import stand_ins
from chat_server import ChatServer, Loopback
from support import lm_eval_arguments, metadata, peak_megabytes, read_csv

__all__ = ["InstantServer", "data_folder", "lm_eval_arguments", "measure", "metadata"]


class InstantServer(Loopback):
    """Reads a request's bytes and answers, without parsing them."""

    model_args = ChatServer.model_args
    REPLY = b'{"choices": [{"index": 0, "message": {"content": "support"}}]}'

    def handle(self, handler):
        handler.rfile.read(int(handler.headers["Content-Length"]))
        return 200, [("Content-Type", "application/json")], self.REPLY


def data_folder(folder: Path, test_csv: Path, pictures: Path, claims: int) -> list[dict[str, str]]:
    """Whole charts of the real file, repeated under new ids until there are enough claims."""
    real = sorted(read_csv(test_csv), key=lambda row: row["classification_id"][::-1])
    rows = list(real)
    while len(rows) < claims:
        copy = len(rows) // len(real)
        rows += [
            row
            | {
                "classification_id": f"{copy}{row['classification_id']}",
                "annotated_title": f"{copy}",
            }
            for row in real
        ]
    stand_ins.build(folder, rows[:claims], sorted(pictures.glob("*.png")))
    return rows[:claims]


def measure(*command: object) -> tuple[float, float]:
    """Seconds and peak megabytes."""
    start = time.perf_counter()
    megabytes = peak_megabytes(*command)
    return time.perf_counter() - start, megabytes
