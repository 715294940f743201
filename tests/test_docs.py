import re
import shlex
from importlib import import_module
from pathlib import Path

import pytest

from tests.support.paths import REPOSITORY_ROOT
from vclight.conditioning.experiment import read_experiment
from vclight.conditioning.results import run_experiment
from vclight.config.loading import resolve_settings
from vclight.demos.__main__ import main
from vclight.demos.directory import iterate_demonstrations
from vclight.demos.labels import read_labels
from vclight.frames.video_writer import write_video
from vclight.settings import RunSettings
from vclight.study.plan import read_plan


def read_examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (REPOSITORY_ROOT / "docs" / page).read_text("utf-8"), re.DOTALL)


@pytest.mark.filterwarnings("ignore")
def test_python_examples_run_in_order():
    main(["record", "--good=2", "--bad=2", "--out=demos"])
    exec("\n".join(read_examples("python.md", "python")), namespace := {"__name__": "mine"})
    assert namespace["action"] in (0, 1, 2)


def test_tutorial_commands_run_on_video_files(capsys):
    main(["record", "--good=1", "--bad=2", "--out=scripted"])
    for path, clip in zip(
        read_examples("tutorial.md", "")[0].splitlines(), iterate_demonstrations("scripted"), strict=True
    ):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        write_video(Path(path), clip.frames.repeat(2, 0).repeat(3, 1).repeat(3, 2), 1 / 60)
    short_run_flags = {"smann": ["--model.steps=20"], "ppo": ["--ppo.total_steps=512", "--ppo.eval_episodes=2"]}
    for line in "".join(read_examples("tutorial.md", "bash")).splitlines():
        _, _, module, *arguments = shlex.split(line)
        command = import_module(f"{module}.__main__" if module == "vclight.demos" else module)
        command.main(arguments + short_run_flags.get(arguments[0], []))
    output = capsys.readouterr().out
    assert "1 good, 2 bad" in output and "Over 20 new episodes" in output and "remembers 2 clips" in output


def test_example_experiment_shows_overexpectation():
    Path("mine.yaml").write_text(*read_examples("conditioning.md", "yaml"))
    assert run_experiment(read_experiment("mine.yaml"))["both"].values[-1] == pytest.approx([0.5, 0.5], abs=1e-3)


def test_example_config_study_and_labels_parse_to_the_documented_values():
    for page, language in (("runs.md", "yaml"), ("studies.md", "yaml"), ("demonstrations.md", "csv")):
        Path(page).write_text(*read_examples(page, language))
    assert resolve_settings(RunSettings, "runs.md", {}).ppo.total_steps == 100_000
    assert [condition.settings.reward.alpha for condition in read_plan("studies.md").conditions] == [1, 1, 0.5]
    assert read_labels(Path("demonstrations.md"))[-1].time_range.end == 80
