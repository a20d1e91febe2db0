"""A pydicom plug-in that decodes 12-bit JPEG and HTJ2K through imagecodecs. GDCM serves the other syntaxes."""

from typing import Any

from pydicom import uid
from pydicom.pixels import get_decoder

DECODER_DEPENDENCIES = dict.fromkeys(
    (uid.JPEGExtended12Bit, uid.HTJ2K, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL), ("imagecodecs",)
)


def is_available(syntax: str) -> bool:
    return syntax in DECODER_DEPENDENCIES


def decode_frame(frame: bytes, runner: Any) -> bytes:
    import imagecodecs

    is_jpeg = runner.transfer_syntax == uid.JPEGExtended12Bit
    values = (imagecodecs.jpeg8_decode if is_jpeg else imagecodecs.jpeg2k_decode)(frame)
    runner.set_option("bits_allocated", 8 * values.itemsize)
    if values.ndim == 3:
        runner.set_option("photometric_interpretation", "RGB")
    return values.tobytes()


def plugin_for(syntax: uid.UID) -> str:
    """The name of this plug-in if it serves the transfer syntax, or "" to let pydicom choose."""
    return __name__ if is_available(syntax) else ""


for _syntax in DECODER_DEPENDENCIES:
    get_decoder(_syntax).add_plugin(__name__, (__name__, "decode_frame"))
