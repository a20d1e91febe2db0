"""The eight symmetries of a square."""

from torch import Tensor

SYMMETRIES = 8


def symmetry(image: Tensor, number: int, *, inverse: bool = False) -> Tensor:
    """Mirror the last two axes if ``number`` is 4 to 7, then turn them by ``number`` quarters."""
    flipped = [-1] * (number % SYMMETRIES >= 4)
    return image.rot90(-number, (-2, -1)).flip(flipped) if inverse else image.flip(flipped).rot90(number, (-2, -1))
