"""Steps from whole scans to the regions that tavit reads. Each turns one manifest into another."""

from .detection import detect
from .extraction import extract
from .following import carried, follow
from .growth import growth
from .visits import growth_of
