"""MONAI Label's datastore, and what a client's name for an image means."""

import re
import shutil
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from monailabel.datastore.local import LocalDatastore

from ...data import Source
from ...errors import InputError
from ...io import atomic_write, file_name, relative_to
from .archive import DicomStudies
from .folders import Folders, is_temporary
from .grids import NAME, Grid
from .uploads import Uploads, is_node_name, original_of

ENDINGS = ("*.nii.gz", "*.nii", "*.nrrd", "*.mha", "*.dcm", "*.png", "*.jpg", "*.jpeg")
# The address that the request came from. Every Slicer has the same client_id until its user sets one.
CALLER = ContextVar("caller", default="")


def client_of(request: dict[str, Any]) -> str:
    return f"{CALLER.get()} {request.get('client_id')}"


class Studies(LocalDatastore):
    """Lists the image files at the top of the studies folder. It never replaces or deletes a scan."""

    def __init__(self, folders: Folders, dicom: DicomStudies) -> None:
        self.folders, self.dicom, self.uploads = folders, dicom, Uploads(folders)
        super().__init__(str(folders.work), relative_to(folders.studies, folders.work), extensions=ENDINGS)

    def opened(self, request: dict[str, Any]) -> tuple[Grid, bool]:
        """The image that a request names, and whether a client has sent it."""
        name = str(request["image"])
        if path := self.uploads.meant_by(client_of(request), name):
            return Grid(Source(path)), True
        plain, series, right_handed = NAME.fullmatch(name).groups()  # type: ignore[union-attr]
        path = self.folders.inside(self.get_image_uri(plain) or plain)
        if not path.exists() and re.fullmatch(r"[\d.]{5,64}", name) and (found := self.dicom.with_uid(name)):
            return Grid(self.dicom.scan_of(found)), False
        if not plain or not path.exists():
            raise InputError(f"there is no image {name!r} in the studies folder")
        sent = is_temporary(path) or path.parent == self.folders.work / "uploads"
        # Slicer names the selected segment. If it holds a file of ours under its plain name, it has read that itself.
        from_slicer = {"label", "background"} <= request.keys() and not sent
        return Grid(Source(path, series_uid=series), bool(right_handed) or from_slicer), sent

    def name_of(self, grid: Grid) -> str:
        path = grid.scan.path
        top = self._to_id(path.name)[0]
        return grid.name(top if self.get_image_uri(top) == str(path) else relative_to(path, self.folders.studies))

    def scans(self, names: list[str]) -> list[Source]:
        found = []
        for name in names:
            with suppress(InputError):
                found.append(Source(Path(self.get_image_uri(name))))
        return found

    def add_image(self, image_id: str, image_filename: str, image_info: dict[str, Any]) -> str:
        file, ending = Path(image_filename), self._to_id(Path(image_filename).name)[1]
        if not is_node_name(image_id) or not re.fullmatch(r"[\w.]{0,20}", ending):
            raise InputError(f"{image_id!r} is no name for an image")
        taken = self.get_image_uri(image_id)
        if taken and "user" not in self.get_image_info(image_id) and not original_of(file, [Source(Path(taken))]):
            raise InputError(f"another scan in the studies folder has the name {image_id!r}; rename yours")
        is_free = not taken and re.fullmatch(r"\w[\w .-]*", image_id) and self.folders.work == self.folders.studies
        if is_free and not (path := self.folders.work / f"{image_id}{ending}").exists():
            super().add_image(image_id, image_filename, image_info | {"user": image_info.get("user", "")})
        else:
            path = self.uploads.store(image_id, file, ending)
        self.uploads.remember(client_of(image_info), image_id, path)
        return self.name_of(Grid(Source(path)))

    def get_image_uri(self, image_id: str) -> str:
        uri = super().get_image_uri(image_id)
        if uri and not self.folders.keeps(Path(uri)):
            raise InputError(f"{image_id} is a link to a file outside the studies folder")
        return uri

    def remove_image(self, image_id: str) -> None:
        raise InputError("scans are not deleted through this server")

    def get_dataset_archive(self, limit_cases: int | None) -> str:
        raise InputError("this server makes no archive of its scans; download the manifest in the viewer")

    def keep_label(self, grid: Grid, file: Path, tag: str, info: dict[str, Any]) -> str:
        """The label file of an image that is listed goes where MONAI Label looks for it, and any other beside those."""
        name = self.name_of(Grid(grid.scan))
        if self.get_image_uri(name):
            return self.save_label(name, str(file), tag, info)
        path = self.folders.work / "labels" / tag / f"{file_name(name)}{self._to_id(file.name)[1]}"
        with file.open("rb") as content, atomic_write(path) as copy:
            shutil.copyfileobj(content, copy)
        return name
