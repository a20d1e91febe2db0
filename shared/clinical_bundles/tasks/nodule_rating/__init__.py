"""All that the bundle nodule_rating alone needs."""

from .cohort import Nodules
from .encoders import ConvolutionalEncoder, MosaicViT
from .figures import attention_over_slices, attribute_associations, nodule_picture
from .loss import RatingLosses
from .networks import MultiTaskNetwork
from .outputs import Ratings
from .scores import RatingScores
from .simulation import simulate_nodules
from .transforms import CropNodule
