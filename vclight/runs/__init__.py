"""The run directory, checkpoints and W&B tracking."""
