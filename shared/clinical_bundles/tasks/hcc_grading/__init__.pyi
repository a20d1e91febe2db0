from .assets import HideInputs as HideInputs, LesionAssets as LesionAssets
from .cohort import LiverLesions as LiverLesions
from .encoders import MCF3DCNN as MCF3DCNN, ResNet3D as ResNet3D, SEDenseNet3D as SEDenseNet3D, SEResNet3D as SEResNet3D
from .figures import (
    embeddings as embeddings,
    lesion_cases as lesion_cases,
    lesion_picture as lesion_picture,
    phase_weights as phase_weights,
)
from .grades import grade_classes as grade_classes, groups_in as groups_in
from .loss import GradeLoss as GradeLoss
from .networks import CurveEncoder as CurveEncoder, Grader as Grader
from .outputs import Grades as Grades
from .phases import required_phases as required_phases
from .radiomics import Radiomics as Radiomics
from .scores import GradeScores as GradeScores
from .simulation import simulate_liver as simulate_liver
from .transforms import CropPhases as CropPhases, Symmetries as Symmetries
