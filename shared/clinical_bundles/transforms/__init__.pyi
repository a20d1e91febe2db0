from .augment import RandomView as RandomView
from .crops import CropCT as CropCT, grid_mm as grid_mm
from .registration import find_shift as find_shift
from .stock import augmented as augmented, preprocessed as preprocessed, steps_of as steps_of
