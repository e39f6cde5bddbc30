"""Each recording's site and local start time."""

from collections.abc import Sequence
from datetime import tzinfo

from .clocks import assign_start_times
from .deployments import Deployment
from .matching import match_deployments
from .records import RecordingEffort
from .sites import split_simultaneous_recorders


def assign_sites_and_times(
    recordings: Sequence[RecordingEffort],
    deployments: Sequence[Deployment],
    timezone: tzinfo | None,
    notes: list[str],
) -> list[RecordingEffort]:
    """The deployments table overrides the sites that the recordings have, and `timezone`."""
    if deployments:
        recordings = match_deployments(recordings, deployments, timezone, notes)
    return split_simultaneous_recorders(assign_start_times(recordings, timezone, notes), notes)
