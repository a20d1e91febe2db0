from .assets import HistoryAssets as HistoryAssets
from .augmentation import RandomHistory as RandomHistory
from .cohort import ScanHistories as ScanHistories
from .comparators import volume_facts as volume_facts
from .encoders import (
    CropEncoder as CropEncoder,
    FeatureEncoder as FeatureEncoder,
    PatchEncoder as PatchEncoder,
    PictureEncoder as PictureEncoder,
)
from .figures import (
    cases_over_time as cases_over_time,
    history_picture as history_picture,
    temporal_emphasis as temporal_emphasis,
)
from .loss import BinaryLoss as BinaryLoss, RebuildingLoss as RebuildingLoss
from .networks import DistancedLSTM as DistancedLSTM, SingleScanNetwork as SingleScanNetwork
from .outputs import Risk as Risk
from .pretraining import MaskedAutoencoder as MaskedAutoencoder
from .scores import RiskScores as RiskScores
from .simulation import simulate_growth as simulate_growth
from .transforms import (
    CropRegions as CropRegions,
    LoadFeatures as LoadFeatures,
    LoadPictures as LoadPictures,
    RandomCrop as RandomCrop,
)
