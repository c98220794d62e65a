"""Setting up a run: a first training or an update, with its checks and defaults."""
