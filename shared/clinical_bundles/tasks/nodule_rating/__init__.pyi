from .acquisition import RandomAcquisition as RandomAcquisition
from .cohort import Nodules as Nodules
from .encoders import (
    ConvolutionalEncoder as ConvolutionalEncoder,
    MosaicViT as MosaicViT,
    PlanesEncoder as PlanesEncoder,
)
from .figures import (
    attention_over_slices as attention_over_slices,
    attribute_associations as attribute_associations,
    nodule_cases as nodule_cases,
)
from .loss import RatingLosses as RatingLosses
from .networks import MultiTaskNetwork as MultiTaskNetwork
from .outputs import OutlinedRatings as OutlinedRatings, Ratings as Ratings
from .picture import nodule_picture as nodule_picture
from .point_crop import CropNodule as CropNodule
from .scores import RatingScores as RatingScores
from .simulation import simulate_nodules as simulate_nodules
from .transforms import OutlineNodule as OutlineNodule
