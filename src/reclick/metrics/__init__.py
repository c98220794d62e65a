"""Exact metrics over a whole set of scored rows. Ties count as if broken at random."""

from reclick.metrics.summary import (
    CATALOGUE_METRICS,
    METRICS,
    NO_REQUESTS,
    OTHER_LABELS,
    Metric,
    Metrics,
    auc,
    is_better,
    summarize,
)

__all__ = [
    "CATALOGUE_METRICS",
    "METRICS",
    "NO_REQUESTS",
    "OTHER_LABELS",
    "Metric",
    "Metrics",
    "auc",
    "is_better",
    "summarize",
]
