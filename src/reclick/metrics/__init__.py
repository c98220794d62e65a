"""Exact metrics over a whole set of scored rows. Ties count as if broken at random."""

from reclick.metrics.summary import (
    METRICS,
    OTHER_LABELS,
    Metric,
    Metrics,
    auc,
    is_better,
    summarize,
)

__all__ = ["METRICS", "OTHER_LABELS", "Metric", "Metrics", "auc", "is_better", "summarize"]
