"""The stored parts of a model: how they score, and the folder that holds them."""
