"""3D Slicer's MONAI Label plug-in, reduced to what it sends and how it loads an image."""

from pathlib import Path
from uuid import uuid4

import numpy as np
import requests
import SimpleITK as sitk


class Slicer:
    """``reverses``: from 5.8 on, a left-handed volume is loaded with its slices in reverse."""

    def __init__(self, client, folder, *, reverses=True):
        self.client, self.folder, self.reverses, self.info = client, folder, reverses, client.info()

    def options(self, section, name):
        config = self.info[section][name].get("config", {})
        return {key: value[0] if isinstance(value, list) else value for key, value in config.items()}

    def next_sample(self, strategy, **options):
        sample = self.client.next_sample(strategy, self.options("strategies", strategy) | options)
        address = f"{self.client.get_server_url()}/datastore/image"
        response = requests.get(address, {"image": sample["id"]}, timeout=60)
        assert response.content == Path(sample["path"]).read_bytes()
        (file := self.folder / sample["name"]).write_bytes(response.content)
        self.open(file, sample["id"], session=False)
        return sample

    def open(self, path, name, *, session=True):
        if path.is_dir():
            image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(path)))
        else:
            image = sitk.ReadImage(str(path))
        image = sitk.JoinSeries(image) if image.GetDimension() == 2 else image
        if self.reverses and np.linalg.det(np.reshape(image.GetDirection(), (3, 3))) < 0:
            image = sitk.Flip(image, [False, False, True])
        self.volume, self.name, self.session, self.session_id = image, name, session, None
        self.segments, self.labelmap = list(self.info["labels"]), np.zeros(image.GetSize()[::-1], np.uint8)

    def click(self, model, point_lps_mm, segment=None):
        segment = segment or self.segments[0]
        if self.session and not self.session_id:
            self.session_id = self.client.create_session(self._saved(self.volume))["session_id"]
        at = list(self.volume.TransformPhysicalPointToIndex(list(map(float, point_lps_mm))))
        params = {"label": segment, "foreground": [at], "background": []} | self.options("models", model)
        file, values = self.client.infer(model, self.name, params, session_id=self.session_id)
        if not file.endswith(".json"):
            mask = sitk.Resample(sitk.ReadImage(file), self.volume, sitk.Transform(), sitk.sitkNearestNeighbor)
            self.labelmap[sitk.GetArrayFromImage(mask) > 0] = self.segments.index(segment) + 1
        return values

    def run(self, model):
        self._upload()
        return self.client.infer(model, self.name, self.options("models", model))[1]

    def submit(self, model=""):
        self._upload()
        labelmap = sitk.GetImageFromArray(self.labelmap)
        labelmap.CopyInformation(self.volume)
        label_info = [{"name": name, "idx": at} for at, name in enumerate(self.segments, 1)]
        return self.client.save_label(
            self.name, self._saved(labelmap), params={"label_info": label_info, "model": model}
        )

    def _upload(self):
        if self.session:
            self.client.upload_image(self._saved(self.volume), self.name)
            self.session, self.session_id = False, None

    def _saved(self, image):
        sitk.WriteImage(image, path := str(self.folder / f"tmp{uuid4().hex[:8]}.nii.gz"))
        return path
