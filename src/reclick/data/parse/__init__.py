"""From raw values to typed values."""
