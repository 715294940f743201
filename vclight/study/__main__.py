"""`python -m vclight.study`: run conditions times seeds, and report on them."""

from collections.abc import Sequence
from pathlib import Path

from vclight.config.cli import SettingsParser, report_cli_errors
from vclight.config.loading import parse_yaml
from vclight.settings import RunSettings
from vclight.study.plan import RESERVED_SETTINGS, list_studies, read_plan
from vclight.utils.errors import VclightError


@report_cli_errors()
def main(argv: Sequence[str] | None = None) -> None:
    """Run the command with the arguments `argv`. None is `sys.argv`."""
    parser = SettingsParser(
        prog="python -m vclight.study", description="Run conditions times seeds, and report on them."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser("run", help="Run a study, or its unfinished runs. A setting applies to every condition.")
    run.add_argument("study", help=f"A YAML file, or one of {', '.join(list_studies())}.")
    run.add_argument("--out", help="The output directory. Pass it again to resume the study.")
    run.add_argument("--workers", type=int, help="The number of concurrent runs. The default is one for each core.")
    run.add_argument(
        "--slurm", nargs="?", const="{}", help='Run on Slurm, with any options of submitit: "{slurm_partition: gpu}".'
    )
    run.add_settings(RunSettings, [key for key in RunSettings.model_fields if key not in RESERVED_SETTINGS])
    commands.add_parser("report", help="Write CSV, Markdown, LaTeX and HTML.").add_argument("directory", type=Path)
    arguments, flags = parser.parse_flags(RunSettings, argv)

    failures: list[str] = []
    if arguments.command == "run":
        plan = read_plan(arguments.study, flags)
        slurm = None if arguments.slurm is None else parse_yaml(arguments.slurm)
        if not isinstance(slurm, dict | None):
            raise VclightError(f'--slurm must be a mapping such as "{{slurm_partition: gpu}}", got {slurm!r}.')
        if arguments.workers is not None and arguments.workers < 1:
            raise VclightError(f"--workers must be at least 1, got {arguments.workers}.")
        if arguments.workers is not None and slurm is not None:
            raise VclightError("--workers has no effect with --slurm. Remove it.")
        from vclight.study.executors import interrupt_on_sigterm
        from vclight.study.runner import run_study

        with interrupt_on_sigterm():
            directory, failures = run_study(plan, arguments.out, arguments.workers, slurm)
    else:
        directory = arguments.directory
    from vclight.study.report import write_report

    print(f"{write_report(directory)}\nReport: {directory / 'report' / 'report.html'}")
    if failures:
        raise VclightError(f"{len(failures)} of the runs failed. To retry, repeat the command with --out={directory}.")


if __name__ == "__main__":
    main()
