"""From files and frames to chunks of raw values, and back."""
