"""The defaults against plain PPO on third-party environments, with the clips as video files."""

from functools import partial
from pathlib import Path

from tests.benchmarks.external_tasks import TASKS
from tests.benchmarks.multi_seed import map_seeds, print_conditions, train_agent
from vclight.config.base import flatten_dict
from vclight.demos.episode_recorder import EpisodeRecorder
from vclight.demos.recording import record_demonstrator
from vclight.demos.settings import RecordSettings
from vclight.envs.settings import EnvSettings
from vclight.frames.video_writer import write_video


def save_videos(clips, directory):
    """Write `clips` as MP4 files into `directory`, which is created atomically, unless it exists."""
    if not directory.exists():
        for clip in clips:
            path = (directory.with_suffix(".part") / clip.name).with_suffix(".mp4")
            path.parent.mkdir(parents=True, exist_ok=True)
            height, width = (side - side % 2 for side in clip.frames.shape[1:3])
            write_video(path, clip.frames[:, :height, :width], clip.seconds_per_step)
        directory.with_suffix(".part").rename(directory)
    return str(directory)


def record_videos(task, seed, directory):
    recorder = EpisodeRecorder(
        EnvSettings.parse(task.env), RecordSettings(good=26, bad=26, env_kwargs=task.recording_kwargs), "scripted"
    )
    return save_videos(record_demonstrator(recorder, task.demonstrator, seed), directory)


def _train_conditions(name, seed):
    task = TASKS[name]
    directory = Path(name, str(seed))
    common = flatten_dict({"env": task.env, "ppo.total_steps": task.steps})
    return {
        "default": train_agent(
            directory / "default", seed, common | {"demos": record_videos(task, seed, directory / "clips")}
        ),
        "plain PPO": train_agent(directory / "plain", seed, common | {"reward.rule": "none"}),
    }


def run_benchmark(name, seeds=range(100, 105)):
    print_conditions(runs := map_seeds(partial(_train_conditions, name), seeds))
    for key in ("validation_accuracy", "hope_skill", "fear_misleads"):
        print(f"{key}:", *(run["default"][key] for run in runs), flush=True)
