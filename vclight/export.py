"""`python -m vclight.export`: export a run's policy and SMANN to ONNX."""

from collections.abc import Sequence
from pathlib import Path

from vclight.config.cli import SettingsParser, report_cli_errors
from vclight.runs.directory import create_output_directory
from vclight.settings import CommonSettings
from vclight.utils.errors import import_optional


@report_cli_errors()
def main(argv: Sequence[str] | None = None) -> None:
    """Run the command with the arguments `argv`, or with those of the process."""
    parser = SettingsParser(prog="python -m vclight.export", description="Write a run's policy and SMANN as ONNX.")
    parser.add_argument("run", type=Path, help="A directory written by `rl ppo` or `fit smann`.")
    parser.add_settings(CommonSettings, ("out", "allow"))
    arguments, flags = parser.parse_flags(CommonSettings, argv)
    settings = CommonSettings.parse(flags)
    run = arguments.run
    import_optional("onnxscript", extra="onnx")

    from vclight.agent import onnx_export
    from vclight.agent.policy import POLICY_FORMAT, load_policy
    from vclight.smann.fitted import SMANN_FORMAT
    from vclight.smann.frozen import load_smann

    policy = load_policy(run, allow=settings.allow) if (run / POLICY_FORMAT.filename).exists() else None
    smann = load_smann(run, allow=settings.allow) if not policy or (run / SMANN_FORMAT.filename).exists() else None
    output_directory = create_output_directory(settings.out, "onnx", parent=run)
    if policy:
        onnx_export.export_policy(policy, output_directory / "policy.onnx")
    if smann:
        onnx_export.export_smann(smann, output_directory / "smann.onnx")
    print(f"Files: {output_directory}")


if __name__ == "__main__":
    main()
