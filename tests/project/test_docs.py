"""The manual's commands, page by page, with a tiny model, a loopback server and generated data."""

import os
import re
import shutil
import subprocess

import pytest
from support import BIN, ROOT

from lm_eval_claimtasks.core.options import PREFIX, Options

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# The tests themselves, and timings.
NOT_RUN = re.compile(r"/pytest |^python bench/", re.MULTILINE)
FROM_A_WHEEL = ["adding-a-task.md"]  # In test_adding_a_task.py.
# The last value of a flag counts, so this keeps every run short.
PRELUDE = """
set -euo pipefail
lm_eval() { command lm_eval "$@" --device cpu --limit 2 --gen_kwargs max_gen_toks=2; }
"""


def blocks(page):
    found = re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    return [(language, code) for language, code in found if not NOT_RUN.search(code)]


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if blocks(p) and p.name not in FROM_A_WHEEL],
    ids=lambda page: page.name,
)
def test_the_commands_run(page, server, generated, tiny_vlm, tmp_path, request):
    script = PRELUDE + "".join(
        code if language == "sh" else f"python - <<'PYTHON'\n{code}PYTHON\n"
        for language, code in blocks(page)
    )
    for pattern, replacement in {
        r"python3 -m venv .*\.venv/bin/": "",
        r"pretrained=[\w/-]+": f"pretrained={tiny_vlm}",
        r"http://127.0.0.1:8000": server.url,
    }.items():
        script = re.sub(pattern, replacement, script)
    data = shutil.copytree(generated, tmp_path / "data")
    if "claimtasks_open" in script or "scitab" in script:
        (data / "scitab").symlink_to(request.getfixturevalue("real") / "full/scitab")
    env = os.environ | {"CLAIMTASKS_DATA": str(data), "PATH": f"{BIN}:{os.environ['PATH']}"}
    done = subprocess.run(
        ["bash", "-c", script], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_option_is_in_the_manual():
    manual = (ROOT / "docs/running.md").read_text()
    assert [name for name in Options.model_fields if f"`{PREFIX}{name}`" not in manual] == []
