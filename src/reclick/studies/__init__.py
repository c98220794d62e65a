"""Studies: many trainings on one data set, and a report of what they show."""

from reclick.studies.comparison import compare
from reclick.studies.diagnosis import diagnose
from reclick.studies.reports import report
from reclick.studies.search import tune

__all__ = ["compare", "diagnose", "report", "tune"]
