"""Events that a server is told after its model was trained."""
