"""Online adaptation of a run's SMANN (`--experience`): memory updates, trust and relabeling."""
