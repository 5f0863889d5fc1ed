"""The manual's page on adding a task, followed from an installed wheel outside the checkout."""

import os
import re
import subprocess
import sysconfig
import venv
from pathlib import Path

import pytest
from support import ROOT, results_in

# Our own installation, and what only the `hf` extra brings.
LEFT_OUT = ("lm_eval_claim", "editable_impl", "torch", "transformers", "accelerate", "peft")


@pytest.mark.slow
def test_the_page_works_as_written(server, generated, tmp_path):
    """The new environment borrows this one's libraries, but not its `.pth` files."""
    venv.create(tmp_path / "env")
    (tmp_path / "libraries").mkdir()
    for library in Path(sysconfig.get_path("purelib")).iterdir():
        if not library.name.lstrip("_").startswith(LEFT_OUT):
            (tmp_path / "libraries" / library.name).symlink_to(library)
    site = next((tmp_path / "env").glob("lib/*/site-packages"))
    (site / "borrowed.pth").write_text(str(tmp_path / "libraries"))
    page = (ROOT / "docs/adding-a-task.md").read_text().replace("http://127.0.0.1:8000", server.url)
    script = [
        "set -euo pipefail",
        'python -m pip install -q --no-deps --no-build-isolation --no-index "$1"',
        'lm_eval() { python -m lm_eval "$@"; }',
        *re.findall(r"^```sh\n(.*?)^```", page, re.MULTILINE | re.DOTALL),
    ]
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    env |= {"PATH": f"{tmp_path / 'env/bin'}:{env['PATH']}", "CLAIMTASKS_DATA": str(generated)}
    server.answer = lambda _: "support"
    done = subprocess.run(
        ["bash", "-c", "\n".join(script), "-", ROOT],
        cwd=tmp_path,
        env=env,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert str(site) in (tmp_path / "my_tasks/terse.yaml").read_text()
    rows = results_in(tmp_path / "runs")["results"]
    assert rows["rain"]["acc,none"] == pytest.approx(4 / 7)
    assert any("Context: Lima 1 mm" in seen.text for seen in server.seen)
    assert sum("Answer support, refute or NEI." in seen.text for seen in server.seen) == 24
    assert "rain (5 folds by cluster" in done.stdout and (tmp_path / "mine.html").exists()
