"""A chat API run with --log_samples --use_cache, against a plain `doc_to_image` YAML.

python bench/chat_api.py ClimateViz_test.csv FOLDER_OF_PNGS [CLAIMS ...]

The plain task holds every decoded image in memory, so it runs only up to 2,000 claims.
"""

import json
import sys
import tempfile
from pathlib import Path

from workload import InstantServer, data_folder, lm_eval_arguments, measure

MOST_FOR_PLAIN = 2000
PLAIN_YAML = """
task: plain
dataset_path: json
dataset_kwargs: {{data_files: {rows}}}
test_split: train
doc_to_text: "<image> Caption: {{{{annotated_title}}}} Claim: {{{{claim}}}}"
doc_to_image: !function hooks.image
doc_to_target: label
generation_kwargs: {{until: []}}
metric_list: [{{metric: exact_match}}]
"""
HOOKS = (
    "from PIL import Image\ndef image(doc):\n    return [Image.open(doc['file']).convert('RGB')]\n"
)


def plain_task(folder: Path, rows: list[dict[str, str]]) -> Path:
    charts = folder / "climateviz/charts"
    spare = next(charts.iterdir())  # For the one id whose charts are named by caption.
    with (folder / "rows.jsonl").open("w") as file:
        for row in rows:
            chart = charts / f"{row['classification_id']}.png"
            extra = {
                "claim": row["generated fact"],
                "file": str(chart if chart.exists() else spare),
            }
            print(json.dumps(row | extra), file=file)
    (folder / "hooks.py").write_text(HOOKS)
    (folder / "plain.yaml").write_text(PLAIN_YAML.format(rows=folder / "rows.jsonl"))
    return folder / "plain.yaml"


def main(test_csv: str, pictures: str, *sizes: str) -> None:
    for claims in map(int, sizes or (2000, 10_004)):
        with tempfile.TemporaryDirectory() as scratch, InstantServer() as server:
            folder = Path(scratch)
            rows = data_folder(folder, Path(test_csv), Path(pictures), claims)
            tasks = {"pack": "climateviz_ct"}
            if claims <= MOST_FOR_PLAIN:
                tasks["plain"] = str(plain_task(folder, rows))
            seconds = {}
            for name, task in tasks.items():
                outputs = "--output_path", folder / name, "--use_cache", folder / f"{name}.cache"
                command = *lm_eval_arguments(server, folder, task), "--log_samples", *outputs
                seconds[name], megabytes = measure(*command)
                print(f"{claims:>7,} claims  {name:5}  {seconds[name]:7.1f} s  {megabytes:6.0f} MB")
            if "plain" in seconds:
                print(f"{claims:>7,} claims  ratio  {seconds['plain'] / seconds['pack']:7.1f}x")


if __name__ == "__main__":
    main(*sys.argv[1:])
