"""Reading, preprocessing and writing frames."""
