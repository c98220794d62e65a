"""Studies: many trainings on one data set, and a report of what they show."""

from reclick.studies.comparing import compare

__all__ = ["compare"]
