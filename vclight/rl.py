"""`python -m vclight.rl`: train an agent with PPO, or evaluate one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vclight import pipeline
from vclight.config.cli import SettingsParser, report_cli_errors
from vclight.config.loading import read_run_config
from vclight.runs.resume import apply_config
from vclight.settings import EvalSettings, RunSettings
from vclight.utils.components import validate_import_allowed


def _resolve_eval_settings(run: Path, flags: dict[str, Any]) -> EvalSettings:
    """Return the seed and the `env` settings of `run`, overridden by `flags`."""
    stored = {key: value for key, value in read_run_config(run).items() if key.startswith(("env.", "seed"))}
    settings = EvalSettings.parse(stored | flags)
    if "env.id" not in flags:
        validate_import_allowed(settings.env.id, settings.allow, run)
    return settings


@report_cli_errors()
def main(argv: Sequence[str] | None = None) -> None:
    """Run the command with the arguments `argv`, or with those of the process."""
    parser = SettingsParser(prog="python -m vclight.rl", description="Train an agent with PPO, or evaluate one.")
    commands = parser.add_subparsers(dest="command", required=True)
    ppo_command = commands.add_parser("ppo", help="Train an agent, after recording and fitting if needed.")
    ppo_command.add_config_arguments()
    ppo_command.add_settings(RunSettings)
    eval_command = commands.add_parser("eval", help="Report success, deaths and length, and write a video.")
    eval_command.add_argument("run", type=Path, help="A run directory. Its seed and env are the defaults.")
    eval_command.add_settings(EvalSettings)

    if parser.parse_known_args(argv)[0].command == "ppo":
        with apply_config(RunSettings, *parser.parse_flags(RunSettings, argv)) as run_settings:
            print(pipeline.format_result(pipeline.train(run_settings)))
    else:
        arguments, flags = parser.parse_flags(EvalSettings, argv)
        eval_settings = _resolve_eval_settings(arguments.run, flags)
        print(pipeline.format_result(pipeline.evaluate(arguments.run, eval_settings)))


if __name__ == "__main__":
    main()
