"""A data folder of real ClimateViz rows, with a stand-in picture and table for each chart."""

import itertools
import re
import zlib

from chat_server import digest
from support import write_csv

_END_CHUNK_BYTES = 12


def stamped(png, text):
    """The same pixels under another digest, without encoding them again."""
    body = b"tEXtchart\0" + text.encode()
    chunk = (len(body) - 4).to_bytes(4) + body + zlib.crc32(body).to_bytes(4)
    return png[:-_END_CHUNK_BYTES] + chunk + png[-_END_CHUNK_BYTES:]


def build(folder, rows, pictures):
    """Returns the image digest and the table of each (classification_id, caption)."""
    (charts := folder / "climateviz/charts").mkdir(parents=True)
    write_csv(folder / "climateviz/ClimateViz_test.csv", rows)
    keys = list(dict.fromkeys((row["classification_id"], row["annotated_title"]) for row in rows))
    bases = itertools.cycle([path.read_bytes() for path in pictures])
    evidence, tables = {}, []
    for index, ((number, caption), base) in enumerate(zip(keys, bases, strict=False)):
        name = re.sub("[^a-z0-9]+", "_", caption.lower()) if number == "580000211" else number
        (charts / f"{name}.png").write_bytes(content := stamped(base, str(index)))
        table = f"Year | Series {index}\n" + "\n".join(
            f"{y} | {y % 37}.5" for y in range(1990, 2020)
        )
        evidence[number, caption] = digest(content), table
        tables.append({"classification_id": number, "annotated_title": caption, "table": table})
    write_csv(folder / "climateviz/tables.csv", tables)
    return evidence
