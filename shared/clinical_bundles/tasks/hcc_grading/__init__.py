"""All that the bundle hcc_grading alone needs."""

from .assets import HideInputs, LesionAssets
from .cohort import LiverLesions
from .encoders import MCF3DCNN, ResNet3D, SEDenseNet3D, SEResNet3D
from .figures import embeddings, lesion_cases, lesion_picture, phase_weights
from .grades import grade_classes, groups_in
from .loss import GradeLoss
from .networks import CurveEncoder, Grader
from .outputs import Grades
from .phases import required_phases
from .radiomics import Radiomics
from .scores import GradeScores
from .simulation import simulate_liver
from .transforms import CropPhases, Symmetries
