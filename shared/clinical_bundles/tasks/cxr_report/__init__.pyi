from .assets import ReportAssets as ReportAssets
from .cohort import RadiographStudies as RadiographStudies
from .encoders import DenseNetEncoder as DenseNetEncoder, HistoryEncoder as HistoryEncoder, ImageEncoder as ImageEncoder
from .figures import (
    finding_thresholds as finding_thresholds,
    report_cases as report_cases,
    report_picture as report_picture,
)
from .handlers import FitBeforeTraining as FitBeforeTraining
from .language import Language as Language
from .loss import ReportLoss as ReportLoss
from .networks import ReportGenerator as ReportGenerator
from .outputs import Reports as Reports
from .ridge_head import RidgeTagHead as RidgeTagHead
from .scores import ReportScores as ReportScores
from .screen import ViewScreen as ViewScreen
from .simulation import simulate_radiographs as simulate_radiographs
from .tag_heads import PooledTagHead as PooledTagHead, ViewTagHead as ViewTagHead
from .thresholds import TagThresholds as TagThresholds
from .transforms import EncodeTexts as EncodeTexts, LoadViews as LoadViews, RandomPicture as RandomPicture
from .tuning import TuneEncoder as TuneEncoder
