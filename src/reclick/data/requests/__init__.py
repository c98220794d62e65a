"""From the JSON records of a request to samples, at a cost that does not grow with the model."""
