"""All that the bundle cxr_report alone needs."""

from .assets import ReportAssets
from .cohort import RadiographStudies
from .encoders import DenseNetEncoder, HistoryEncoder, ImageEncoder
from .figures import finding_thresholds, report_cases, report_picture
from .handlers import FitBeforeTraining
from .language import Language
from .loss import ReportLoss
from .networks import ReportGenerator
from .outputs import Reports
from .ridge_head import RidgeTagHead
from .scores import ReportScores
from .screen import ViewScreen
from .simulation import simulate_radiographs
from .tag_heads import PooledTagHead, ViewTagHead
from .thresholds import TagThresholds
from .transforms import EncodeTexts, LoadViews, RandomPicture
