"""Texts and given vectors as points in a frozen space, and the cosines between them."""
