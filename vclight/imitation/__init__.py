"""Imitation of clips without actions: the inverse model, action labels and the cloning loss."""
