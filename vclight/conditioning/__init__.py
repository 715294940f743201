"""Rescorla-Wagner and TD(lambda) learning, and the classic conditioning experiments."""
