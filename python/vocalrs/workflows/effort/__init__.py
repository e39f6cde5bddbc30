"""What a survey searched: each recording's time spans, band and labels, and its site and clock."""

from .assignment import assign_sites_and_times
from .deployments import Deployment, DeploymentsOption, read_deployments
from .records import CallList, Effort, RecordingEffort, SearchRecord, describe_recording
from .sites import infer_sites
from .storage import get_effort_path, read_effort, write_effort

__all__ = [
    "CallList",
    "Deployment",
    "DeploymentsOption",
    "Effort",
    "RecordingEffort",
    "SearchRecord",
    "assign_sites_and_times",
    "describe_recording",
    "get_effort_path",
    "infer_sites",
    "read_deployments",
    "read_effort",
    "write_effort",
]  # fmt: skip
