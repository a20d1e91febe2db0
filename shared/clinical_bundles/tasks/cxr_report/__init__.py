"""All that the bundle cxr_report alone needs."""

from .assets import ReportAssets
from .cohort import RadiographStudies
from .encoders import DenseNetEncoder, HistoryEncoder, ImageEncoder
from .figures import report_cases, report_picture
from .loss import ReportLoss
from .networks import ReportGenerator
from .outputs import Reports
from .scores import ReportScores
from .simulation import simulate_radiographs
from .tag_heads import PooledTagHead, ViewTagHead
from .transforms import EncodeTexts, LoadViews, RandomPicture
