"""`python -m vclight.conditioning NAME`: run a conditioning experiment."""

from collections.abc import Sequence

from pydantic import Field

from vclight.conditioning.experiment import list_experiments, read_experiment
from vclight.config.base import Settings
from vclight.config.cli import SettingsParser, report_cli_errors
from vclight.runs.directory import create_output_directory


class _ConditioningSettings(Settings):
    seed: int = Field(default=0, ge=0)
    """The random seed of the action choices in a maze."""
    out: str | None = None
    """The output directory, which must be new or empty. None creates one in runs/."""


@report_cli_errors()
def main(argv: Sequence[str] | None = None) -> None:
    """Run the command with the arguments `argv`. None is `sys.argv`."""
    parser = SettingsParser(prog="python -m vclight.conditioning", description="Run a conditioning experiment.")
    parser.add_argument("experiment", help=f"A YAML file, or one of {', '.join(list_experiments())}.")
    parser.add_settings(_ConditioningSettings)
    arguments, flags = parser.parse_flags(_ConditioningSettings, argv)
    settings = _ConditioningSettings.parse(flags)
    experiment = read_experiment(arguments.experiment)

    from vclight.conditioning import results

    directory = create_output_directory(settings.out, "conditioning")
    group_results = results.run_experiment(experiment, settings.seed)
    results.write_trials_csv(directory / "trials.csv", experiment, group_results)
    results.plot_results(directory / "figure.png", experiment, group_results)
    print(*results.format_table(experiment, group_results), f"\nFiles: {directory}", sep="\n")


if __name__ == "__main__":
    main()
