"""One study on each of several cohorts, with their main scores side by side."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..engine import Recipe
from ..errors import InputError
from ..io import write_table
from ..metrics import Rows
from ..reporting import Panel, write_page
from .page import METHOD, as_text
from .study import claim, run_study


def run_studies(bundle: str, cohorts: Path, variants: Sequence[str], folder: Path, **options: Any) -> None:
    """``cohorts`` has a folder with a manifest.csv for each. Their studies go into folders of the same names."""
    manifests = {path.parent.name: path for path in sorted(cohorts.glob("*/manifest.csv"))}
    if not manifests:
        raise InputError(
            f"{cohorts} is a folder; wanted a manifest, or a folder of folders that each have manifest.csv"
        )
    recipe = Recipe.of_variant(bundle, variants[0])
    claim(folder, "several cohorts")
    results = {name: run_study(bundle, path, variants, folder / name, **options) for name, path in manifests.items()}
    if not all(results.values()):
        return
    rows: Rows = [{"folder": name, **row} for name, own in results.items() for row in own]
    write_table(folder / "results.csv", rows)
    score = recipe.scores.headline[0]
    cells = {
        (row["variant"], row["folder"]): "{pooled:.4f} ({ci_low:.4f} to {ci_high:.4f})".format(**row)
        for row in rows
        if row["score"] == score and row["ci_low"] is not None
    }
    names = dict.fromkeys(variant for variant, _ in cells)
    table = [["Variant", *manifests], *([name, *(cells.get((name, own), "") for own in manifests)] for name in names)]
    facts = {row["folder"]: row["cohort"] for row in rows} | {"Method": METHOD}
    panel = Panel(score, "The pooled score and its 95% interval. Each cohort's folder has its own report.", table=table)
    write_page(folder / "report.html", f"{recipe.meta['name']}: study", recipe.meta, facts, [], [panel])
    print(f"\n{score}\n{as_text(table)}\nReport: {folder / 'report.html'}")
