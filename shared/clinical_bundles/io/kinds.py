"""What kind of image a series holds, by the words of its description and its ImageType."""

import re
from functools import lru_cache

# The parts of a Dixon or complex acquisition, by their words in ImageType.
COMPONENTS = {
    "water": {"W", "WATER"},
    "fat": {"F", "FAT"},
    "in-phase": {"IP", "IN_PHASE", "INPHASE"},
    "opposed-phase": {"OP", "OUT_PHASE", "OPP_PHASE", "OUT_OF_PHASE", "OUTPHASE"},
    "phase map": {"P", "PHASE"},
}
# What is no dynamic phase.
KINDS = {
    "subtraction": r"\b(s?sub|subtr\w*)\b",
    "projection": r"\b(mips?|min ?ip|projection)\b",
    "diffusion or ADC": r"\b([de]?adc|dwi|diff|diffusion|tracew|b ?value)\b",
    "T2-weighted": r"\b(t2w?|haste|ssfse|frfse|stir|\w*fiesta\w*|true?fi\w*|mrcp)\b",
    "fat": r"^fat\b(?! ?s[aeu])|\bfat( only)?$|\b(dixon|vibe|flex|ideal)\b.* f\b(?! s)",
    "hepatobiliary": r"\b(hbp|hepato ?b\w*|hepatocyte|(1[5-9]|[2-9]\d) ?min\w*)\b",
}
IN_CT_TOO = ("subtraction", "projection")
LONGEST_T1_ECHO_MS = 25.0
# Chest has a word in every language, so a body part is refused only if it is known to be another.
CHEST = re.compile(r"chest|th?orax|thoracic(?! ?spine)|lung|rib|heart|mediast")
OTHER_PARTS = re.compile(
    r"abdom|kub|pelv|hip|femur|thigh|knee|patella|leg|tibia|fibula|ankle|foot|feet|toe|calcan|heel|shoulder|clavic"
    r"|scapula|humer|arm|elbow|radius|ulna|wrist|hand|finger|thumb|extremit|limb|spine|cervical|lumbar|sacr|coccyx"
    r"|neck|head|skull|brain|face|facial|sinus|orbit|nose|nasal|jaw|mandib|maxill|tmj|teeth|breast|kidney|bladder|joint"
)
VIEWS = {
    "frontal": re.compile(r"\b(ap|pa|antero.?posterior|postero.?anterior|frontal)\b"),
    "oblique or decubitus": re.compile(r"\b([lr][lap]o|[lr]ld|obl\w*|decub\w*)\b"),
    "lateral": re.compile(r"\b([lr]l|lr|[lr]?lat\w*)\b"),
}


def words_of(text: str) -> str:
    """In lower case, with one space in place of all other signs."""
    return re.sub(r"[\W_]+", " ", text.lower()).strip()


@lru_cache(maxsize=256)
def component_of(image_type: str) -> str:
    """Which of ``COMPONENTS`` the words of an ImageType name, or ""."""
    words = set(re.split(r"[\\ ]", image_type.upper()))
    return next((name for name, own in COMPONENTS.items() if own & words), "")


def kind_in(text: str) -> str:
    """Which of ``KINDS`` a description, an ImageType or a phase's name says, or ""."""
    if re.search(r"\d\)-\(\d", text):  # How GE describes a subtraction.
        return "subtraction"
    return next((kind for kind, pattern in KINDS.items() if re.search(pattern, words_of(text))), "")
