"""`clinical-bundles train-outliner`: a copy of the bundle whose outliner is trained on a manifest's masks."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...data import Case, Source, volume_of
from ...engine.run_folder import RunFolder
from ...errors import InputError, fault_list
from ...io import filling, open_volume, read_table
from ...io.progress import progress
from ...locations import bundle_folder
from .cohort import Nodules
from .masks import outline_of_mask
from .outliner import load_members, save_members
from .outliner_training import examples_of, nodule_block, scan_block, train_member
from .outliner_views import Block
from .transforms import OutlineNodule


def train_outliner(manifest: Path, destination: Path, *, scans: Path | None, steps: int, members: int) -> None:
    """Member ``k`` trains without fold ``k``, so that each nodule has a member that can be tested on it.

    Args:
        manifest: nodules with ``patient_id``, ``image`` and ``mask``. Without ``fold``, patients are dealt out in turn.
            ``diameter_mm``, if given, shows how far outside the nodules the masks run.
        destination: the new bundle's folder. A stopped command resumes after its last finished member.
        scans: a table of whole chest CTs, with ``patient_id`` and ``image``. Their nodules must be in ``manifest``.
        steps: for each member.
        members: how many networks are averaged.
    """
    if min(steps, members) < 1:
        raise InputError(f"steps is {steps} and members is {members}; wanted 1 or more of each")
    cases = Nodules(tasks=["malignancy"], masks=True).read(manifest, labelled=False)
    blocks = [_block(case) for case in progress(cases, "Reading")]
    diameters = [case.rows[0].decimal("diameter_mm", 0, 200, optional=True) for case in cases]
    if faults := [fault for case in cases for fault in case.faults]:
        raise InputError(f"{manifest} has {fault_list(faults)}")
    nodules = [(case.patient_id, block) for case, block in zip(cases, blocks, strict=True) if block]
    examples = examples_of(nodules, _whole_scans(scans) if scans else [])
    excess_mm = _excess_mm(diameters, [block for _, block in nodules])
    turns = {patient: str(at % max(members, 5)) for at, patient in enumerate(sorted(dict(nodules)))}
    folds = [case.rows[0].text("fold") or turns[case.patient_id] for case in cases]
    with filling(destination, ["train-outliner", manifest.resolve(), scans, steps, members]) as folder:
        files = [folder / f"member{member}.pt" for member in range(members)]
        for member, file in enumerate(files):
            own = [example for example, fold in zip(examples, folds, strict=False) if fold != str(member)]
            if not any(len(example.places) for example in own):
                raise InputError(f"{manifest} has too few patients, or images with no room around the nodules")
            if not file.exists():
                trained = train_member(own, examples[len(cases) :], steps=steps, seed=member, excess_mm=excess_mm)
                save_members(file, [trained])
        shutil.copytree(bundle_folder("nodule_rating"), folder, dirs_exist_ok=True)
        save_members(folder / "models" / OutlineNodule.weights_file, [load_members(file)[0] for file in files])
        seen = RunFolder(folder).seen()
        seen.add(cases, {})
        RunFolder(folder).save_seen(seen)
        for file in files:
            file.unlink()
    print(f"Wrote the bundle {destination}. Use its configs to predict, and to train a rater.")
    print(
        f"Its outlines are made {excess_mm:g} mm narrower before they are measured, as your diameter_mm says."
        if excess_mm
        else "Its outlines are measured as your masks are drawn."
    )


def _excess_mm(diameters_mm: Sequence[float | None], blocks: Sequence[Block]) -> float:
    """How much wider the masks are than the known diameters. Without those, masks are taken to be exact."""
    volumes = (len(block.masked) * abs(np.linalg.det(block.affine[:, :3])) for block in blocks)
    excess = [np.cbrt(6 * volume / np.pi) - known for volume, known in zip(volumes, diameters_mm, strict=True) if known]
    return round(float(np.clip(np.median(excess or [0]), 0, 2)), 1)


def _block(case: Case) -> Block | None:
    """None for a case with a fault, which is noted on its row."""
    if case.faults:
        return None
    nodule: Source = case.inputs["nodule"]
    try:
        if not case.inputs["mask"] or not case.rows[0].text("patient_id"):
            raise InputError("training the outliner needs each nodule's mask and patient_id")
        outline = outline_of_mask(case.inputs["mask"], nodule.center_lps_mm)
        center = np.asarray(nodule.center_lps_mm or outline.center_lps_mm)
        block = nodule_block(volume_of(nodule), volume_of(case.inputs["mask"]), center)
        # Another nodule in the same mask is background here. A few stray voxels are left as they are.
        points = block.points(np.ones(block.values.shape[1:], bool))
        beyond = np.linalg.norm(points - outline.center_lps_mm, axis=1) > outline.extent_mm + 5
        if (marked := block.values[1].view(-1))[beyond].sum() > 0.05 * marked.sum():
            marked[beyond] = 0
        if not len(block.masked):
            raise InputError("its mask lies outside its image")
    except InputError as error:
        case.rows[0].fault(str(error))
        return None
    return block


def _whole_scans(table: Path) -> list[tuple[str, Block]]:
    rows = read_table(table, ("patient_id", "image")).rows.values()
    if not rows or not all(row.get("patient_id") and row.get("image") for row in rows):
        raise InputError(f"{table} needs a patient_id and an image in each row")
    return [(row["patient_id"], scan_block(open_volume(table.parent / row["image"]))) for row in rows]
