"""Each user's best items of the whole catalogue, and how well such lists do in the next period."""
