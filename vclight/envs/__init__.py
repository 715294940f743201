"""Environments, their scripted demonstrators, and any Gymnasium environment as a batched TorchRL one."""
