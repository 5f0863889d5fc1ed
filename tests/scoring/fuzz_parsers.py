"""Coverage-guided fuzzing of the label, triplet and prediction-file parsers. Not run by pytest.

pip install atheris && python tests/scoring/fuzz_parsers.py -max_total_time=120 -timeout=5
"""

import contextlib
import json
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["lm_eval_claimtasks", "json_repair"]):
    from lm_eval_claimtasks.analysis.reading.predictions import Predictions
    from lm_eval_claimtasks.core.errors import ClaimTasksError
    from lm_eval_claimtasks.scoring.labels import parse_label
    from lm_eval_claimtasks.scoring.triplets.parsing import reply_triplets
    from lm_eval_claimtasks.tasks.catalog import find_task

SPECS = [find_task(n) for n in ("climateviz_ct", "sciclaimeval_val", "sciclaimeval_val_evidence")]
TEXTS = dict.fromkeys(["id", "label", "cluster", "claim", "caption", "table", "context"], "a")
DOC = TEXTS | {"pair": None, "facets": {}, "reference": [], "images": []}
REPLIES = Path(__file__).parents[1] / "fixtures/labelled_replies/common_formats.jsonl"
SEEDS = [
    *(json.loads(line)["reply"] for line in REPLIES.open()),
    '[{"claim_id": "a", "pred_label": "Supported"}]',
    json.dumps({"doc": DOC, "filtered_resps": ["NEI"]}),
    "classification_id,annotated_title,generated fact,label,predicted_label\n1,a,b,NEI,NEI\n",
    "(rain, rose by, 1,200 mm)",
]


def check(content):
    reply = content.decode(errors="replace")
    assert all(len(triplet) == 3 and all(triplet) for triplet in reply_triplets(reply))
    (file := Path(scratch, "predictions")).write_bytes(content)
    for spec in SPECS:
        assert parse_label(reply, spec.setting.answers) in (None, *spec.setting.labels)
    with contextlib.suppress(ClaimTasksError):
        found = Predictions.read(file, SPECS[len(content) % len(SPECS)])
        assert all(isinstance(name, str) for name in found.by_id)


with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as corpus:
    for number, seed in enumerate(SEEDS):
        Path(corpus, str(number)).write_text(seed)
    atheris.Setup([*sys.argv, corpus], check)
    atheris.Fuzz()
