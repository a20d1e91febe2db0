"""All that the bundle tavit alone needs."""

from .assets import HistoryAssets
from .augmentation import RandomHistory
from .cohort import ScanHistories
from .comparators import volume_facts
from .encoders import CropEncoder, FeatureEncoder, PatchEncoder, PictureEncoder
from .figures import cases_over_time, history_picture, temporal_emphasis
from .loss import BinaryLoss, RebuildingLoss
from .networks import DistancedLSTM, SingleScanNetwork
from .outputs import Risk
from .pretraining import MaskedAutoencoder
from .scores import RiskScores
from .simulation import simulate_growth
from .transforms import CropRegions, LoadFeatures, LoadPictures, RandomCrop
