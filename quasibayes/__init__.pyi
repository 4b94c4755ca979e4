from . import decision as decision
from . import empirical as empirical
from . import inputs as inputs
from . import plots as plots
from .core.archive import ArchiveError as ArchiveError
from .core.typing import Array as Array
from .fitting import ConvergenceWarning as ConvergenceWarning
from .fitting import fit as fit
from .inference.hypotheses import ChiSquareTest as ChiSquareTest
from .inference.sampling_scheme import SamplingScheme as SamplingScheme
from .minimizing import extremum as extremum
from .protocol.conformance import check_objective as check_objective
from .protocol.losses import LossObjective as LossObjective
from .protocol.moments import MomentObjective as MomentObjective
from .protocol.objective import BaseObjective as BaseObjective
from .protocol.objective import CriterionError as CriterionError
from .protocol.objective import Objective as Objective
from .results.comparison import compare as compare
from .results.extremum import ExtremumResult as ExtremumResult
from .results.fit import FitResult as FitResult
from .results.storage import load as load
from .studies.result import StudyResult as StudyResult
from .studies.running import StudyWarning as StudyWarning
from .studies.running import study as study
from .tables.documents import Summary as Summary
from .tables.documents import Table as Table

__version__: str
