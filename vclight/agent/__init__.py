"""The agent: its networks, PPO, the training loop, evaluation and ONNX export."""
