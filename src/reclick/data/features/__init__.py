"""Everything that turns a row into the inputs of a model."""
