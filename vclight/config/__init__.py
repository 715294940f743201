"""The settings base class, YAML files and command-line flags."""
