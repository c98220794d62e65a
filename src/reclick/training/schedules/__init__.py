"""Schedules: generators of passes. They read the results so far, and hold no tensors."""
