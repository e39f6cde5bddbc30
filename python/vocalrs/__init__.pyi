from . import examples, hmm, htk
from ._core import __version__
from .analysis.cepstra import features
from .analysis.contour.contour import Contour, load_contour
from .analysis.measurement.measuring import measure, measure_rows
from .analysis.settings.batch_estimation import estimate_many, estimate_rows
from .analysis.settings.estimator import estimate, instantaneous_frequency
from .analysis.settings.recommending import Recommendation, recommend
from .analysis.settings.result import Estimate
from .analysis.vectors import embed
from .annotations import load_calls, save_calls
from .annotations.sources import find_sources
from .audio import Audio, read_audio, read_blocks
from .audio.spectra import Spectrogram, spectrogram
from .batch import Table
from .batch.dataframes import to_pandas
from .calls import Call
from .detection.detector import detect
from .errors import (
    AudioError,
    FileError,
    NoCallError,
    OptionError,
    TableError,
    VocalrsError,
    VocalrsWarning,
)
from .models.detector.evaluation import DetectorEvaluation, evaluate_detector
from .models.detector.trained import Detector
from .models.detector.training import train_detector
from .models.evaluation import Evaluation, evaluate
from .models.loading import load_model
from .models.model import Model
from .models.scoring.comparison import Comparison, compare
from .models.scoring.confusion import Confusion
from .models.training import train
from .models.tuning import Tuning, tune
from .settings import Settings
from .ui.report.writing import write_report
from .workflows.discovery.calibration import Calibration, calibrate
from .workflows.discovery.types import CallTypes, discover
from .workflows.htk_project.project import Project, write_htk
from .workflows.listening.live import Listener
from .workflows.listening.recording import listen, listen_to_file
from .workflows.studies.activity import Activity, activity
from .workflows.studies.syntax import Syntax, syntax
from .workflows.surveys.annotating import annotate_many
from .workflows.surveys.detecting import survey, survey_rows
from .workflows.surveys.searching import search
from .workflows.surveys.summary import Survey

__all__ = [
    "Activity", "Audio", "AudioError", "Calibration", "Call", "CallTypes", "Comparison",
    "Confusion", "Contour", "Detector", "DetectorEvaluation", "Estimate", "Evaluation", "FileError",
    "Listener", "Model", "NoCallError", "OptionError", "Project", "Recommendation", "Settings",
    "Spectrogram", "Survey", "Syntax", "Table", "TableError", "Tuning", "VocalrsError",
    "VocalrsWarning", "__version__", "activity", "annotate_many", "calibrate", "compare", "detect",
    "discover", "embed", "estimate", "estimate_many", "estimate_rows", "evaluate",
    "evaluate_detector", "examples", "features", "find_sources", "hmm", "htk",
    "instantaneous_frequency", "listen", "listen_to_file", "load_calls", "load_contour",
    "load_model", "measure", "measure_rows", "read_audio", "read_blocks", "recommend", "save_calls",
    "search", "spectrogram", "survey", "survey_rows", "syntax", "to_pandas", "train",
    "train_detector", "tune", "write_htk", "write_report",
]  # fmt: skip
