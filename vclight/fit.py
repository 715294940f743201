"""`python -m vclight.fit smann`: learn fear and hope from demonstrations."""

from collections.abc import Sequence

from vclight import pipeline
from vclight.config.cli import SettingsParser, report_cli_errors
from vclight.runs.resume import apply_config
from vclight.settings import FitSettings


@report_cli_errors()
def main(argv: Sequence[str] | None = None) -> None:
    """Run the command with the arguments `argv`, or with those of the process."""
    parser = SettingsParser(prog="python -m vclight.fit", description="Learn fear and hope from demonstrations.")
    command = parser.add_subparsers(required=True).add_parser("smann", help="Fit a SMANN.")
    command.add_config_arguments()
    command.add_settings(
        FitSettings, ("seed", "device", "out", "resume", "allow", "demos", "env", "record", "model", "wandb")
    )
    with apply_config(FitSettings, *parser.parse_flags(FitSettings, argv)) as settings:
        print(pipeline.format_result(pipeline.fit(settings)))


if __name__ == "__main__":
    main()
