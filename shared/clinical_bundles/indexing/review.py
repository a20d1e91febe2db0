"""review.html: each row of a drafted manifest as a contact sheet."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, StrictUndefined
from PIL import Image, ImageDraw

from ..errors import InputError
from ..io import Series, atomic_write, digest, read_radiograph, write_text
from ..io.dicom_series import volume_of_slices
from ..io.open import naming
from ..io.slices import WholeSlice, whole_slice, window_of
from .archive import Archive
from .cases import Found
from .lesions import Lesion

SIDE, MOST_TILES, ROWS_A_PAGE, MOST_LEFT_OUT = 200, 12, 200, 200
MARK = (255, 170, 0)


def card_of(found: Found, archive: Archive, folder: Path) -> dict[str, Any]:
    """What the page shows of a row. Its pictures are written, and a series that cannot be read gets a ``fault``."""
    choice, lesion = found.choice, found.lesion
    point, shown = found.point_lps_mm, list(choice.chosen.items())
    if not shown or found.study.folder:  # Nothing is fetched only to show it.
        shown += [("", each) for each in choice.candidates if each not in choice.chosen.values()][:MOST_TILES]
    tiles, slices = list[dict[str, str]](), dict[int, WholeSlice]()
    for at, (role, series) in enumerate(shown):
        tiles.append({"role": role, "series": str(series), "picture": "", "fault": ""})
        try:
            slices[at] = _slice_of(series, archive, folder / "images", point)
        except InputError as error:
            tiles[at]["fault"] = str(error)
    window = window_of([each.values for each in slices.values()], shown[0][1].modality) if slices else (0, 1)
    for at, whole in slices.items():
        series = shown[at][1]
        tiles[at]["picture"] = (
            f"pictures/{digest([series.study_uid, series.uid, series.part, series.files[0], point, window])}.jpg"
        )
        with atomic_write(folder / tiles[at]["picture"], durable=False) as file:
            _picture(whole, window, lesion, point if series.plane else None).save(file, "JPEG", quality=88)
    kept = [tile for tile in tiles if tile["role"] or tile["picture"] or not choice.chosen]
    drawn_on = f", drawn on series {lesion.marks.series[0].name()}" if lesion and len(lesion.marks.series) == 1 else ""
    return {
        "study": f"study {found.study.accession} {found.study}",
        "reason": choice.reason if choice.chosen else "",
        "lesion": f"{lesion}{drawn_on}" if lesion else "",
        "tiles": kept,
        "others": [str(each) for each in found.series if str(each) not in [tile["series"] for tile in kept]],
    }


def _slice_of(series: Series, archive: Archive, images: Path, point: tuple[float, ...] | None) -> WholeSlice:
    paths = archive.files(series, images)
    if not series.plane:
        values = read_radiograph(paths[0])
        return WholeSlice(values[:: len(values) // 600 + 1, :: len(values) // 600 + 1], np.zeros(3), np.eye(3)[:2])
    if series.fault:
        raise InputError(series.fault)
    fetched = dict(zip(series.files, paths, strict=True))
    with naming(Path(f"series {series.name()}")):
        volume = volume_of_slices([replace(frame, file=fetched[frame.file]) for frame in series.frames])
        if point and not volume.contains([point])[0]:
            raise InputError("the lesion is outside it")
        return whole_slice(volume, point)


def _picture(
    whole: WholeSlice, window: tuple[float, float], lesion: Lesion | None, point: tuple[float, ...] | None
) -> Image.Image:
    sides_mm = whole.spacing_mm * whole.values.shape
    rows, columns = np.maximum(sides_mm / sides_mm.max() * SIDE, 1).round().astype(int).tolist()
    grey = Image.fromarray(np.interp(whole.values, window, (0, 255)).astype(np.uint8)).resize((columns, rows))
    picture, zoom = grey.convert("RGB"), np.array([rows, columns]) / whole.values.shape
    if point:
        row, column = (whole.pixel_of(point) + 0.5) * zoom
        reach = 8.0
        if lesion and lesion.region:
            reach = 4 + np.abs((whole.pixel_of(lesion.region.points_lps_mm) + 0.5) * zoom - (row, column)).max()
        ImageDraw.Draw(picture).rectangle((column - reach, row - reach, column + reach, row + reach), outline=MARK)
    return picture


def write_review(
    folder: Path,
    rows: Sequence[Mapping[str, Any]],
    cards: Sequence[Mapping[str, Any]],
    left_out: Sequence[Mapping[str, str]],
    summary: Sequence[str],
) -> None:
    """The rows that are open come first. A long manifest gets further pages."""
    numbered = [{**card, "row": row, "number": at} for at, (row, card) in enumerate(zip(rows, cards, strict=True), 2)]
    numbered.sort(key=lambda card: not card["row"]["unsettled"])
    pages = ["review.html", *(f"review-{at + 1}.html" for at in range(1, -(-len(rows) // ROWS_A_PAGE)))]
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(Path(__file__).with_name("review.html").read_text(encoding="utf-8"))
    for at, page in enumerate(pages):
        own = numbered[at * ROWS_A_PAGE : (at + 1) * ROWS_A_PAGE]
        content = {"cards": own, "pages": pages, "summary": summary, "left_out": left_out[: MOST_LEFT_OUT * (not at)]}
        write_text(folder / page, template.render(content, left_out_count=len(left_out)))
