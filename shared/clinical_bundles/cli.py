"""The `clinical-bundles` command. Heavy imports wait until a command needs them."""

import shutil
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import Any

import fire
from fire.decorators import SetParseFn

from .errors import InputError, short_errors, suggestion
from .locations import bundle_folder
from .options import checked_options
from .user_text import AS_TYPED, column_list


@SetParseFn(str)
def init(bundle: str, folder: str) -> None:
    """Copy a bundle into a new folder, to edit and run."""
    from .io import new_folder

    shutil.copytree(bundle_folder(bundle), new_folder(Path(folder)), dirs_exist_ok=True)
    print(f"Next: python -m monai.bundle run training --config_file {Path(folder, 'configs', 'train.json')}")


@SetParseFn(str, "dataset", "source", "destination", "xml", "split", "tags", "points")
def prepare(dataset: str, source: str, destination: str | None = None, **options: Any) -> None:
    """Write a public data set, or a simulated cohort, as DESTINATION/manifest.csv.

    A simulated cohort needs no source: give the destination alone. An unknown DATASET lists the known ones.
    """
    from .io import filling
    from .tasks.datasets import IMPORTERS, SIMULATORS, preparer

    known = IMPORTERS | SIMULATORS
    if dataset not in known:
        raise InputError(f"there is no data set {dataset}. {suggestion(dataset, known)}")
    if dataset in IMPORTERS and destination is None:
        raise InputError(f"{dataset} needs a source and a destination")
    if dataset in IMPORTERS and not Path(source).exists():
        raise InputError(f"{source} does not exist")
    options = checked_options(write := preparer(dataset), options)
    sources = [Path(source)] if dataset in IMPORTERS else []
    with filling(Path(destination or source), [dataset, [path.resolve() for path in sources], options]) as folder:
        write(*sources, folder, **options)
    print(f"Wrote {next(folder.glob('manifest.csv'), folder)}")


@SetParseFn(str)
def index(
    bundle: str,
    source: str,
    destination: str,
    *,
    sheet: str = "",
    id_column: str = "",
    outlines: str = "",
    segment: str = "",
    take: str = "",
    variant: str = "default",
    phases: str = "",
    modality: str = "",
) -> None:
    """Draft DESTINATION/manifest.csv from whole studies, with left_out.csv and review.html. The same command resumes.

    Args:
        bundle: a bundle's name, or a run.
        source: a folder of DICOM files, or a DICOMweb address.
        sheet: your table of labels, with patient ids or accession numbers. Without it every study is taken.
        id_column: the sheet's column of patient ids, if it has no usual name.
        outlines: a further folder of outlines and markups.
        segment: the name or number of the lesion's segment in all outlines.
        take: earliest or latest, where nothing else tells which of a patient's studies a row means.
        variant: as in training, such as three_phase_ct. So are --phases and --modality.
    """
    from .indexing import command

    paths: dict[str, Any] = {name: Path(text) for name, text in (("sheet", sheet), ("outlines", outlines)) if text}
    settings: dict[str, Any] = {
        name: value for name, value in (("phases", column_list(phases)), ("modality", modality)) if value
    }
    options: dict[str, Any] = {"id_column": id_column, "segment": segment, "take": take, "variant": variant}
    command.index(bundle, source, Path(destination), **paths, **options, **settings)


@SetParseFn(str, "bundle", "variant", *AS_TYPED)
def check(bundle: str, manifest: str, variant: str = "default", **settings: Any) -> None:
    """List every fault in a labelled cohort, or show how training would split it.

    With --pictures true, also draw what the network will see of each case, into --output_dir.
    """
    from .engine import Recipe, check_cohort

    check_cohort(Recipe.of_variant(bundle, variant, manifest=manifest, **settings))


@SetParseFn(str, "bundle", "variants", "only_folds", "seeds", "jobs", "choose_among", "inner_folds", *AS_TYPED)
def study(
    bundle: str,
    manifest: str,
    output_dir: str,
    variants: str = "default",
    only_folds: str = "",
    seeds: str = "0",
    jobs: str = "",
    choose_among: str = "",
    inner_folds: str = "5",
    final: bool = False,
    **settings: Any,
) -> None:
    """Train and compare variants x folds x seeds. The same command resumes.

    Args:
        bundle: a bundle's name or folder.
        manifest: the labelled cohort, or a folder that holds several, each in a folder with a manifest.csv.
        output_dir: where the runs, results.csv, comparisons.csv and report.html go.
        variants: names or overlay files, as a,b or combined as a+b. The first is the reference.
        only_folds: such as 0,1; all folds if not given.
        seeds: such as 0,1,2.
        jobs: runs at once; one a core, up to 4, if not given.
        choose_among: variants, of which inner cross-validation picks one in each fold.
        inner_folds: how many folds that has.
        final: then fit the first variant on all cases, as the run OUTPUT_DIR/final.
        settings: any setting of train.json, for all variants; and threshold, subgroups and comparators.
    """
    from .studies import run_studies, run_study

    (run_studies if Path(manifest).is_dir() else run_study)(
        bundle,
        Path(manifest),
        _names(variants) or ["default"],
        Path(output_dir),
        only_folds=_numbers("only_folds", only_folds),
        seeds=_numbers("seeds", seeds) or [0],
        jobs=max(_numbers("jobs", jobs), default=None),
        choose_among=_names(choose_among),
        inner_folds=max(_numbers("inner_folds", inner_folds), default=0),
        final=_flag(final),
        **settings,
    )


@SetParseFn(str, "run", "manifest", "destination", "device")
def recalibrate(run: str, manifest: str, destination: str, threshold: Any = None, device: str = "auto") -> None:
    """Fit a run's probabilities and cut-off to your own labelled cases, as a new run in DESTINATION.

    Args:
        run: a run's folder, a zip, or nodule_rating.
        threshold: youden, sensitivity_0.9, specificity_0.9, or a number.
    """
    from . import engine

    recipe = engine.Recipe.read(bundle_folder(run), "evaluate.json", threshold=threshold, device_name=device)
    engine.recalibrate(engine.Predictor(recipe), Path(manifest), Path(destination))


@SetParseFn(str, "manifest", "destination", "detector", "results", "regions", "device")
def detect(
    manifest: str,
    destination: str,
    detector: str = "",
    results: str = "",
    regions: str = "5",
    as_in_paper: bool = False,
    device: str = "auto",
) -> None:
    """Give whole scans their most confident nodule candidates, as DESTINATION/manifest.csv for tavit.

    Args:
        manifest: one row a scan, with patient_id, date and image. Other columns are kept.
        detector: the folder of the MONAI zoo's lung_nodule_ct_detection bundle, with its weights.
        results: or a result file that it has written, or a folder of them.
        regions: how many to keep of each scan.
        as_in_paper: for a detector that was trained on 1 mm voxels, masked lungs and -1200 to 600 HU.
    """
    from .tasks.tavit import regions as steps

    paths: dict[str, Any] = {name: Path(text) for name, text in (("detector", detector), ("results", results)) if text}
    count = max(_numbers("regions", regions), default=0)
    steps.detect(
        Path(manifest), Path(destination), regions=count, as_in_paper=_flag(as_in_paper), device=device, **paths
    )


@SetParseFn(str)
def follow(manifest: str, destination: str) -> None:
    """Carry each marked region to the patient's rows without coordinates, with a picture of each match."""
    from .tasks.tavit import regions

    regions.follow(Path(manifest), Path(destination))


@SetParseFn(str)
def growth(manifest: str, destination: str, device: str = "auto") -> None:
    """Measure each marked nodule in all of a patient's scans: volumes, change and doubling time, with a report.

    Args:
        manifest: patient_id, date and image for each scan, with x, y, z in one row for each nodule.
    """
    from .tasks.tavit import regions

    regions.growth(Path(manifest), Path(destination), device=device)


@SetParseFn(str, "manifest", "destination", "extractor", "device")
def extract(
    manifest: str, destination: str, extractor: str = "nodule_rating", as_in_paper: bool = False, device: str = "auto"
) -> None:
    """Write each region's frozen features, from nodule_rating, one of its runs, or a detector's folder."""
    from .tasks.tavit import regions

    regions.extract(
        Path(manifest), Path(destination), extractor=extractor, as_in_paper=_flag(as_in_paper), device=device
    )


@SetParseFn(str)
def train_outliner(manifest: str, destination: str, scans: str = "", steps: str = "2100", members: str = "5") -> None:
    """Train nodule_rating's outliner on your own masks, into a copy of that bundle in DESTINATION.

    Args:
        manifest: one row a nodule, with id, patient_id, image and mask.
        scans: a table of whole chest CTs with patient_id and image. They teach masses, the heart and the chest wall.
        steps: for each member.
        members: how many networks are averaged. Each leaves out one fold.
    """
    from .tasks.nodule_rating import outliner_command

    counts = {name: max(_numbers(name, text), default=0) for name, text in (("steps", steps), ("members", members))}
    outliner_command.train_outliner(Path(manifest), Path(destination), scans=Path(scans) if scans else None, **counts)


def _flag(value: object) -> bool:
    if str(value).lower() not in ("true", "false"):
        raise InputError(f"{value!r} follows an option that is on or off; wanted nothing, true or false")
    return str(value).lower() == "true"


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _numbers(option: str, text: str) -> list[int]:
    words = text.strip("[]").replace(",", " ").split()
    if not all(map(str.isdecimal, words)):
        raise InputError(f"--{option} is {text}; wanted whole numbers, as in 0,1,2")
    return list(map(int, words))


@SetParseFn(str)
def export(run: str, file: str) -> None:
    """Write a run as a self-contained bundle (FILE.zip), or a classifier's network as ONNX (FILE.onnx)."""
    from .deploy.onnx import export_onnx
    from .deploy.zips import export_zip

    path, writers = Path(file), {".zip": export_zip, ".onnx": export_onnx}
    if path.suffix not in writers or path.exists():
        raise InputError(f"wanted a new file that ends in .zip or .onnx, not {file}. Nothing is overwritten.")
    writers[path.suffix](bundle_folder(run), path)
    print(f"Wrote {path}")


@SetParseFn(str)
def serve(*runs: str, studies: str, port: str = "8000", host: str = "127.0.0.1", work_dir: str = "") -> None:
    """Serve runs, zips or shipped bundles to the OHIF viewer, 3D Slicer and Python, through MONAI Label.

    Args:
        studies: a folder, or the DICOMweb address of a PACS.
        port: 0 takes any free one.
        host: any but loopback needs a token, which the printed address carries.
        work_dir: where labels and results go. The studies folder if not given, and for a PACS ./viewer_work.
    """
    from .deploy.label import server

    server.serve(runs, studies, work_dir=work_dir, host=host, port=max(_numbers("port", port), default=8000))


def install_label() -> None:
    """Add the MONAI Label server to this environment, leaving torch and numpy as they are."""
    from .deploy.label import install

    install.install_label()


def main() -> None:
    calls: list[Callable[[], None]] = []

    def noting(command: Callable[..., None]) -> Callable[..., None]:
        """Fire refuses a mistyped option only after it has called the command, so the work waits until it is done."""
        return wraps(command)(lambda *values, **options: calls.append(partial(command, *values, **options)))

    commands = (init, prepare, index, detect, follow, growth, extract, check, study, recalibrate, train_outliner)
    with short_errors():
        named = {each.__name__.replace("_", "-"): noting(each) for each in (*commands, export, serve, install_label)}
        fire.Fire(named, name="clinical-bundles")
        for call in calls:
            call()
