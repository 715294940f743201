"""The vicarious reward: its rules, the TorchRL Transform and the Gymnasium wrapper. It never modifies a SMANN."""
