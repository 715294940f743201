"""`python -m vclight.demos`: record demonstrations, or list a directory of them."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import Field

from vclight.config.base import Settings
from vclight.config.cli import SettingsParser, report_cli_errors
from vclight.config.loading import DEFAULT_PRESET, read_config
from vclight.demos.demonstration import CLIP_LABEL_VALUES, Demonstration
from vclight.demos.settings import RecordSettings
from vclight.envs.registry import KNOWN_ENVS
from vclight.envs.settings import EnvSettings
from vclight.frames.resampling import ResamplingConfig
from vclight.runs.directory import create_output_directory
from vclight.utils.components import COMPONENT_NAME_PATTERN, import_component
from vclight.utils.errors import VclightError
from vclight.utils.text import align_columns


class _RecordCommandSettings(Settings):
    policy: str = "scripted"
    """The demonstrator: scripted, keyboard, random, or the module:name of a function from observation to action."""
    keys: dict[str, Any] = Field(default={})
    """The action of each key, as in --keys.left=0. --keys.none applies while no key is held. Else arrows or digits."""
    demonstrator: str | None = None
    """The demonstrator name to store in the clips. None uses the value of --policy."""
    seed: int = Field(default=0, ge=0)
    """The random seed. The scripted clips equal those that `rl ppo` records with the same seed."""
    out: str | None = None
    """The output directory. Scripted clips need an empty one, and others are added. None creates one in runs/."""
    env: EnvSettings = EnvSettings()
    record: RecordSettings = RecordSettings()

    def get_inactive_settings(self) -> dict[str, str]:
        keys_by_policy = {
            "keyboard": ("record.good", "record.bad", "record.safe"),
            "scripted": ("keys", "demonstrator"),
        }
        return dict.fromkeys(keys_by_policy.get(self.policy, ("keys",)), f"with --policy={self.policy}")


def _start_recording(settings: _RecordCommandSettings) -> Iterator[Demonstration]:
    """Validate `settings` now, and record as the result is iterated."""
    from vclight.demos.episode_recorder import EpisodeRecorder
    from vclight.demos.keyboard import record_keyboard
    from vclight.demos.recording import record_policy, record_scripted
    from vclight.envs.factory import validate_env

    policy_name = settings.policy
    env = settings.env
    if policy_name == "scripted":
        return record_scripted(env, settings.record, settings.seed)
    if policy_name not in ("keyboard", "random") and not re.match(COMPONENT_NAME_PATTERN, policy_name):
        raise VclightError(f"policy cannot be {policy_name!r}. Use scripted, keyboard, random or module:name.")
    recorder = EpisodeRecorder(env, settings.record, settings.demonstrator or policy_name)
    if policy_name == "keyboard":
        default_bindings = KNOWN_ENVS[env.id].key_bindings if env.id in KNOWN_ENVS else {}
        return record_keyboard(recorder, settings.keys or default_bindings, settings.seed)
    validate_env(env)
    return record_policy(recorder, None if policy_name == "random" else import_component(policy_name), settings.seed)


def _record_clips(settings: _RecordCommandSettings) -> None:
    from vclight.demos.recording import save_demonstrations

    demonstrations = _start_recording(settings)
    if settings.out and settings.policy != "scripted":
        directory = Path(settings.out).expanduser()
    else:
        directory = create_output_directory(settings.out, "demos")
    counts = save_demonstrations(demonstrations, directory)
    print(f"Recorded {_format_counts(counts)} {settings.policy} clips in {directory}.")
    missing_labels = [label for label in CLIP_LABEL_VALUES if counts[label] < getattr(settings.record, label)]
    if missing_labels and settings.policy != "keyboard":
        print(f"The policy produced too few {' and '.join(missing_labels)} clips. Add them with another --policy.")


def _list_clips(directory: Path) -> None:
    from vclight.demos.directory import iterate_demonstrations

    rows = [("clip", "frames", "value", "trust", "demonstrator")]
    counts = Counter[str]()
    for clip in iterate_demonstrations(directory, ResamplingConfig(frame_size=8)):
        rows.append((clip.name, str(len(clip.frames)), f"{clip.value:g}", f"{clip.trust:g}", clip.demonstrator))
        counts[clip.verdict] += 1
    print(*align_columns(rows), f"{_format_counts(counts)} clips.", sep="\n")


def _format_counts(counts: Counter[str]) -> str:
    return f"{counts['good']} good, {counts['bad']} bad and {counts['safe']} safe"


@report_cli_errors()
def main(argv: Sequence[str] | None = None) -> None:
    """Run the command with the arguments `argv`. None is `sys.argv`."""
    parser = SettingsParser(
        prog="python -m vclight.demos", description="Record demonstrations, or list a directory of them."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    record = commands.add_parser("record", help="Record a scripted demonstrator, the keyboard or a policy.")
    record.add_argument(
        "--config", default=DEFAULT_PRESET, help="A preset or YAML file, for its env and record groups."
    )
    record.add_settings(_RecordCommandSettings)
    for label in ("good", "bad", "safe"):
        record.add_alias(f"--{label}", f"record.{label}")
    commands.add_parser("list", help="List a directory of demonstrations.").add_argument("directory", type=Path)

    arguments, flags = parser.parse_flags(_RecordCommandSettings, argv)
    if arguments.command == "list":
        _list_clips(arguments.directory)
    else:
        config_values = read_config(arguments.config)
        values = {key: value for key, value in config_values.items() if key.startswith(("env.", "record.", "seed"))}
        _record_clips(_RecordCommandSettings.parse(values | flags).validate_active(flags))


if __name__ == "__main__":
    main()
