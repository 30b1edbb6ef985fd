"""What every command that turns files into files shares: its inputs, its outputs and its report."""

from ganjax.jobs.outputs import Output, Outputs, digest, reserve
from ganjax.jobs.runner import Job, Report, distinct_stems, groups, paths
from ganjax.jobs.sources import Source

__all__ = [
    "Job",
    "Output",
    "Outputs",
    "Report",
    "Source",
    "digest",
    "distinct_stems",
    "groups",
    "paths",
    "reserve",
]
