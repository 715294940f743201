"""`python -m vclight.score`: fear and hope for each step of a clip."""

import sys
from collections.abc import Sequence
from pathlib import Path

from vclight.config.cli import SettingsParser, report_cli_errors
from vclight.runs.directory import create_output_directory
from vclight.settings import ScoreSettings


@report_cli_errors()
def main(argv: Sequence[str] | None = None) -> None:
    """Run the command with the arguments `argv`, or with those of the process."""
    parser = SettingsParser(prog="python -m vclight.score", description="Write fear and hope for each step of a clip.")
    parser.add_argument("smann", help="A run directory, a checkpoint or a W&B artifact.")
    parser.add_argument("clip", type=Path, help="A video, a directory of images or an array.")
    parser.add_settings(ScoreSettings, ("device", "out", "allow", "video"))
    arguments, flags = parser.parse_flags(ScoreSettings, argv)
    settings = ScoreSettings.parse(flags)

    from vclight.pipeline.scoring import ScoredClip
    from vclight.runs.artifacts import resolve_artifact
    from vclight.smann.frozen import load_smann
    from vclight.utils.device import resolve_device

    with resolve_artifact(arguments.smann) as path:
        smann = load_smann(path, resolve_device(settings.device), allow=settings.allow)
    if settings.out:
        create_output_directory(settings.out, "scores")  # Rejects a nonempty directory before scoring starts.
    scored_clip = ScoredClip(smann, arguments.clip)
    output_directory = create_output_directory(settings.out, "scores")
    scored_clip.write_table(output_directory / "scores.csv")
    scored_clip.write_plot(output_directory / "scores.png")
    if settings.video:
        scored_clip.write_video(output_directory / "scores.mp4")
    for peak in scored_clip.get_peaks():
        print(f"Step {peak.step}: {peak.curve} {peak.height:.2f}, most like {peak.nearest_clip}.")
    print(f"Scored {len(scored_clip.nearest):,} steps. Files: {output_directory}")
    if not scored_clip.color_check.has_match:
        print(f"Warning: {scored_clip.color_check.format_mismatch(str(arguments.clip))}", file=sys.stderr)


if __name__ == "__main__":
    main()
