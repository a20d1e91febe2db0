"""The frontal and lateral views of a chest radiograph."""

import re
from collections.abc import Sequence
from pathlib import Path

from ..io import Series
from ..io.kinds import CHEST, OTHER_PARTS, VIEWS, words_of
from ..io.series import RADIOGRAPHS
from .archive import Archive
from .choice import Choice, Chooser

ROLES = ("frontal", "lateral")
# Further images of one exposure: dual energy, bone suppression, and edges enhanced to show tubes.
PROCESSED = re.compile(r"\b(bones?|soft ?tissue|subtr\w*|suppress\w*|clear ?read|enhanc\w*|dose|report)\b")


class RadiographViews(Chooser):
    """The one frontal view and the one lateral view, if there is any, as the headers name them."""

    columns = ROLES
    marked = outlined = False

    def __call__(self, study: Sequence[Series], outlined: Sequence[Series] = ()) -> Choice:
        images = [each for each in study if each.modality in RADIOGRAPHS and each.size[0] and _may_be_chest(each)]
        for is_copy in (_is_raw, _is_processed):
            plain = {_view_of(each) for each in images if not is_copy(each)}
            images = [
                each
                for each in images
                if not (is_copy(each) and plain & {_view_of(each), "frontal" * (not _view_of(each))})
            ]
        views = {view: [each for each in images if _view_of(each) == view] for view in (*ROLES, "")}
        candidates = [each for own in views.values() for each in own]
        if not views["frontal"] and not views[""]:
            return Choice("it has no frontal radiograph of the chest")
        for view in ROLES:
            if len(views[view]) > 1:
                return Choice(f"it has {len(views[view])} {view} views", candidates)
            if views[""] and not views[view]:
                return Choice(f"the header of an image does not say whether it is the {view} view", candidates)
        return Choice("the headers name the views", candidates, {view: views[view][0] for view in ROLES if views[view]})

    def cells(self, choice: Choice, study: Sequence[Series], archive: Archive, folder: Path) -> dict[str, str | Path]:
        return {view: archive.files(choice.chosen[view], folder)[0] if view in choice.chosen else "" for view in ROLES}


def _may_be_chest(image: Series) -> bool:
    for text in (image.body_part, image.description, image.study_description):
        words = words_of(text).split()
        if CHEST.search(text.lower()) or any(map(OTHER_PARTS.match, words)) or "spine" in text.lower():
            return bool(CHEST.search(text.lower()))
    return True


def _view_of(image: Series) -> str:
    """Empty if unknown. A description such as "PA and lateral" names the study, and not this image."""
    for text in (image.view, image.description):
        named = [view for view, words in VIEWS.items() if words.search(words_of(text))]
        if others := [view for view in named if view not in ROLES]:
            return others[0]
        if len(named) == 1:
            return named[0]
    # Where the rows point. Some machines write L\F on every image, so that tells nothing.
    return "lateral" if image.tags.get("PatientOrientation", "")[:2] in ("A\\", "P\\") else ""


def _is_raw(image: Series) -> bool:
    return image.tags.get("PresentationIntentType") == "FOR PROCESSING"


def _is_processed(image: Series) -> bool:
    return bool(PROCESSED.search(words_of(f"{image.description} {image.image_type}")))
