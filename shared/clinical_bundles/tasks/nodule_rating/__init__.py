"""All that the bundle nodule_rating alone needs."""

from .acquisition import RandomAcquisition
from .cohort import Nodules
from .encoders import ConvolutionalEncoder, MosaicViT, PlanesEncoder
from .figures import attention_over_slices, attribute_associations, nodule_cases
from .loss import RatingLosses
from .networks import MultiTaskNetwork
from .outputs import OutlinedRatings, Ratings
from .picture import nodule_picture
from .point_crop import CropNodule
from .scores import RatingScores
from .simulation import simulate_nodules
from .transforms import OutlineNodule
