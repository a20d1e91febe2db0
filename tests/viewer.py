"""A simulated PACS export, and a user who works in OHIF with the mouse."""

import re
import shutil
from contextlib import contextmanager
from urllib.parse import urlsplit

import numpy as np
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from pydicom.uid import DigitalXRayImageStorageForPresentation, MRImageStorage, generate_uid
from scipy.ndimage import gaussian_filter

import chests
from clinical_bundles.io import open_volume
from clinical_bundles.transforms import grid_mm
from commands import absolute_rows
from scans import dataset, write_series

# Eleven slices from the middle one.
NODULE = np.array([21.0, 4, 17.25])
HOSTILE = "<img src=x onerror=window.hacked=1>"
PHASES = {
    "pre_contrast": ("T1 VIBE pre", "100000"),
    "early_arterial": ("T1 VIBE early arterial", "100200"),
    "late_arterial": ("T1 VIBE late arterial", "100215"),
    "portal": ("T1 VIBE portal", "100250"),
    "delayed": ("T1 VIBE delayed", "100500"),
}
QUIET = ("--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic")
SOFTWARE_RENDERING = ("--use-angle=swiftshader", "--enable-unsafe-swiftshader")
WAIT_MS = 120_000


def study(patient, name, day, description):
    uid = generate_uid(entropy_srcs=[patient, day])
    tags = {"PatientID": patient, "PatientName": name, "StudyDate": day, "StudyDescription": description}
    return tags | {"StudyInstanceUID": uid, "FrameOfReferenceUID": generate_uid(entropy_srcs=[uid])}


def head_first(made, at):
    """OHIF scrolls in the order of the instance numbers, which here is against the slices' own."""
    made.InstanceNumber = 1000 - at


def write_ct(folder, diameter, seed, moved, **tags):
    values = gaussian_filter(chests.chest(grid_mm(chests.SIZE, chests.SPACING), NODULE, diameter, seed), 0.5)
    values += np.random.default_rng([seed, diameter]).normal(0, 10, values.shape)
    affine = np.diag([*chests.SPACING, 1.0])
    affine[:3, 3] = chests.CENTER + moved - (np.array(chests.SIZE) - 1) / 2 * chests.SPACING
    shown = {"SeriesNumber": 2, "SeriesDescription": "Chest 1.5 mm", "WindowCenter": -500, "WindowWidth": 1500}
    write_series(folder, affine, values.astype(np.int16), head_first, **shown | tags)


def write_chests(folder):
    """P1 has a nodule that grows. P10, whose id begins alike, was scanned between P1's two dates."""
    latest = study("P1", "Simulated^One", "20220301", "CT chest")
    write_ct(folder / "P1" / "2021", 8, 0, (4, 0, -3), **study("P1", "Simulated^One", "20210301", "CT chest before"))
    write_ct(folder / "P1" / "2022" / "chest", 11, 0, (0, 0, 0), **latest)
    other = study("P10", "<b>Simulated</b>^Ten", "20210901", f"Other {HOSTILE}") | {
        "SeriesDescription": f"Chest {HOSTILE}"
    }
    write_ct(folder / "P10", 9, 1, (0, 0, 0), **other)
    return chests.CENTER + NODULE


def write_liver(folder, manifest):
    """The cohort's first lesion, a series a phase, numbered out of their order. Gives its point."""
    row, shared = absolute_rows(manifest)[0], study("L1", "Simulated^Liver", "20220401", "MR liver")
    for number, (phase, (description, time)) in zip((7, 5, 3, 9, 4), PHASES.items(), strict=True):
        volume, affine = open_volume(row[phase]), np.eye(4)
        first, second = volume.origins_lps_mm[:2]
        affine[:3] = np.column_stack([*volume.steps_lps_mm[::-1], second - first, first])
        tags = {"SeriesNumber": number, "SeriesDescription": description, "AcquisitionTime": time, "EchoTime": 2}
        kind = {"Modality": "MR", "SOPClassUID": MRImageStorage, "ImageType": ["ORIGINAL", "PRIMARY", "M"]}
        write_series(
            folder / phase,
            affine,
            volume.read_slices(0, volume.shape[0]).astype(np.int16),
            head_first,
            **shared | tags | kind,
        )
    return np.array([float(row[axis]) for axis in "xyz"])


def write_radiographs(folder, manifest):
    row = next(row for row in absolute_rows(manifest) if row["lateral"])
    shared = study("R1", "Simulated^Radiograph", "20220501", "Chest")
    folder.mkdir()
    for number, (view, position) in enumerate((("lateral", "LL"), ("frontal", "PA")), 1):
        pixels = np.asarray(Image.open(row[view]).convert("L")).astype(np.uint16)
        tags = {
            "SeriesInstanceUID": generate_uid(),
            "SeriesNumber": number,
            "ViewPosition": position,
            "InstanceNumber": 1,
        }
        kind = {"Modality": "DX", "SOPClassUID": DigitalXRayImageStorageForPresentation, "SeriesDescription": position}
        dataset(pixels, **shared | tags | kind).save_as(folder / f"{view}.dcm", enforce_file_format=True)


@contextmanager
def viewer(address, *flags):
    """Fails if the page asks another host for anything."""
    with sync_playwright() as playwright:
        arguments = [*QUIET, *SOFTWARE_RENDERING, *flags]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=arguments)
        page, asked = browser.new_page(viewport={"width": 1200, "height": 720}), []
        page.set_default_timeout(WAIT_MS)
        page.on("request", lambda request: asked.append(request.url))
        page.goto(f"{address}/ohif/")
        yield Viewer(page)
        assert [
            url for url in asked if urlsplit(url.removeprefix("blob:")).netloc not in ("", urlsplit(address).netloc)
        ] == []
        assert not page.evaluate("window.hacked")


class Viewer:
    def __init__(self, page):
        self.page, self.panel = page, page.locator("#cb-panel")
        self.cards = self.panel.locator("> div > .cb-card")

    def open(self, description):
        """From the list of studies."""
        if "/viewer" in self.page.url:
            self.page.locator("[data-cy=return-to-work-list]").click()
        self.page.get_by_text(description, exact=True).first.click()
        self.page.get_by_role("button", name="Basic Viewer").last.click()
        self.page.wait_for_function("() => document.querySelector('#cb-panel').dataset.series")

    def show(self, modality):
        thumbnails = self.page.locator("[data-cy^=study-browser-thumbnail]")
        thumbnails.filter(has=self.page.get_by_text(modality, exact=True)).first.dblclick()

    def place(self, point_lps_mm):
        """Where the point is in the window, and how far in mm it is from the slice that is shown."""
        return self.page.evaluate(
            """point => {
                const { viewport } = cornerstone.getEnabledElements()[0], box = viewport.canvas.getBoundingClientRect();
                const [x, y] = viewport.worldToCanvas(point);
                return [box.left + x, box.top + y, point[2] - viewport.getCamera().focalPoint[2]];
            }""",
            list(map(float, point_lps_mm)),
        )

    def scroll_to(self, point_lps_mm, step_mm):
        self.page.wait_for_function("() => cornerstone.getEnabledElements()[0]?.viewport.viewportStatus === 'rendered'")
        turn, last = 1, np.inf
        for attempt in range(50):
            x, y, apart = self.place(point_lps_mm)
            if abs(apart) <= step_mm / 2 + 0.01:
                return
            turn, last = -turn if abs(apart) > last or abs(apart) == last else turn, abs(apart)
            self.page.mouse.move(x, y)
            for _ in range(round(abs(apart) / step_mm) if attempt > 1 else 1):
                self.page.mouse.wheel(0, 100 * turn)
            self.page.wait_for_timeout(500)
        raise AssertionError("the slice was not reached")

    def click(self, point_lps_mm):
        self.page.mouse.click(*self.place(point_lps_mm)[:2])
        return self.answer()

    def answer(self):
        card = self.cards.first
        expect(card).to_have_attribute("data-state", re.compile("answered|refused"), timeout=WAIT_MS)
        return card

    def press(self, card, name, status):
        card.get_by_role("button", name=re.compile(name)).first.click()
        said = card.locator("[role=status]").first
        expect(said).not_to_be_empty(timeout=WAIT_MS)
        assert status in said.inner_text(), said.inner_text()

    def save(self, card, **labels):
        for name, value in labels.items():
            card.locator(f"select[name={name}]").select_option(value)
        self.press(card, "Save label", "Saved")

    def segmented_points(self):
        """The voxels that OHIF shows as segmented, in LPS mm."""
        found = self.page.wait_for_function(
            """() => {
                const [first] = cornerstoneTools.segmentation.state.getSegmentations(), points = [];
                for (const id of first?.representationData.Labelmap.imageIds ?? []) {
                    const image = cornerstone.cache.getImage(id);
                    image.getPixelData().forEach((value, at) => value && points.push(Array.from(
                        cornerstone.utilities.imageToWorldCoords(image.referencedImageId,
                            [at % image.columns + 0.5, Math.floor(at / image.columns) + 0.5]))));
                }
                return points.length && points;
            }""",
            polling=500,
        )
        return np.array(found.json_value())

    def download_manifest(self, folder):
        with self.page.expect_download() as download:
            self.panel.get_by_role("button", name="Download manifest").click()
        download.value.save_as(path := folder / download.value.suggested_filename)
        return path


def values_in(card):
    """What a card shows, with all digits."""
    pairs = card.evaluate(
        """card => [...card.querySelectorAll('td')].filter(cell => cell.closest('.cb-card') === card)
            .map(cell => [cell.dataset.name, cell.dataset.value])"""
    )
    return dict(pairs)
