"""The examples of the manual run as they are printed."""

import ast
import os
import re
import sys
from pathlib import Path

import pytest

from commands import ROOT, SMALL, absolute_rows, metrics, read, shell, train, write


def follow(page, folder):
    """Write the page's named files, and run its commands."""
    text = (ROOT / "docs" / page).read_text()
    for name, content in re.findall(r"^`(\S+)`\n\n```\w+\n(.*?)```", text, re.DOTALL | re.MULTILINE):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
    script = "".join(re.findall(r"```bash\n(.*?)```", text, re.DOTALL))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = shell(["bash", "-ec", script], cwd=folder, env=os.environ | {"PATH": path})
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def test_the_papers_parts_train_in_a_stock_bundle_and_stock_parts_in_ours(manifests, tmp_path):
    weights = ast.literal_eval(follow("parts.md", tmp_path).splitlines()[-1])
    assert weights["weight_risk"] > 1.02 and sum(weights.values()) == pytest.approx(2, abs=1e-3)
    run = train("tavit", manifests["tavit"], tmp_path / "run", [tmp_path / "stock.json"], **SMALL["tavit"])
    assert metrics(run / "eval")["cases"] == 8


def test_a_fifth_bundle_learns_and_predicts(manifests, tmp_path):
    rows = absolute_rows(manifests["cxr_report"])
    write(
        tmp_path / "cases.csv", [row | {"image": row["frontal"], "label": int("cardio" in row["tags"])} for row in rows]
    )
    follow("new-bundle.md", tmp_path)
    assert metrics(tmp_path / "run" / "eval")["auc"] > 0.8 and len(read(tmp_path / "out" / "predictions.csv")) == 40


def test_links_lead_to_files_and_headings():
    for page in [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/*.md"), *ROOT.glob("bundles/*/*/*.md")]:
        for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if heading else []
            assert not heading or heading in [
                re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in titles
            ], page
