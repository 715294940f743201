"""`python -m vclight.memory`: list, add or remove the demonstrations in a fitted SMANN's memory."""

from collections.abc import Sequence
from pathlib import Path

from vclight.config.cli import SettingsParser, report_cli_errors
from vclight.runs.directory import create_output_directory
from vclight.settings import MemorySettings


@report_cli_errors()
def main(argv: Sequence[str] | None = None) -> None:
    """Run the command with the arguments `argv`, or with those of the process."""
    parser = SettingsParser(prog="python -m vclight.memory", description="List or edit a SMANN's memory.")
    commands = parser.add_subparsers(dest="command", required=True)
    list_command = commands.add_parser("list", help="Print the names of the clips in memory.")
    add_command = commands.add_parser("add", help="Write a copy of the SMANN with one more clip.")
    remove_command = commands.add_parser("remove", help="Write a copy of the SMANN without one clip.")
    for command, groups in ((list_command, ()), (add_command, ("out", "trust")), (remove_command, ("out",))):
        command.add_argument("smann", help="A run directory or a checkpoint.")
        command.add_settings(MemorySettings, ("allow", *groups))
    add_command.add_argument("clip", type=Path, help="A video, a directory of images or an array.")
    add_command.add_argument("--value", type=float, required=True, help="-1 for a bad clip, 1 for good, 0 for safe.")
    remove_command.add_argument("name", help="The clip's name, as `list` prints it.")
    arguments, flags = parser.parse_flags(MemorySettings, argv)
    settings = MemorySettings.parse(flags)

    from vclight.demos.directory import read_clip
    from vclight.demos.labels import LabelRow
    from vclight.frames.resampling import ResamplingConfig
    from vclight.smann.editing import with_demonstration, without_demonstration
    from vclight.smann.frozen import load_smann

    smann = load_smann(arguments.smann, allow=settings.allow)
    if arguments.command == "list":
        print(*smann.names, sep="\n")
        return
    if arguments.command == "add":
        clip = arguments.clip
        resampling = ResamplingConfig(smann.seconds_per_step, smann.preprocessor.size)
        label = LabelRow(str(clip), clip.name, arguments.value, settings.trust)
        smann = with_demonstration(smann, read_clip(clip, clip.name, label, resampling))
    else:
        smann = without_demonstration(smann, arguments.name)
    path = smann.save(create_output_directory(settings.out, "smann"))
    print(f"The new SMANN remembers {len(smann.names)} clips: {path}")


if __name__ == "__main__":
    main()
