"""The Siamese memory-augmented neural network (SMANN), which scores fear and hope from windows of frames."""
