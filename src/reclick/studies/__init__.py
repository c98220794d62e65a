"""Studies: many trainings on one data set, and a report of what they show."""

from reclick.studies.comparing import compare
from reclick.studies.diagnosing import diagnose
from reclick.studies.reporting import report
from reclick.studies.tuning import tune

__all__ = ["compare", "diagnose", "report", "tune"]
