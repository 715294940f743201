"""Demonstrations: reading, recording, and the LightningDataModule."""
