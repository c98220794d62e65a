"""What scored samples show about a model: metrics, intervals, slices and drift."""
