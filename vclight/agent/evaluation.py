"""Evaluation episodes: success, deaths and length with 95% confidence intervals, and a video."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from scipy import stats
from tensordict import TensorDictBase
from torchrl.envs import EnvBase
from tqdm import tqdm

from vclight.envs.batched import limit_torch_threads
from vclight.envs.observations import PIXELS
from vclight.envs.outcomes import Outcome, classify_outcome
from vclight.frames.overlay import draw_score_overlay
from vclight.frames.video_writer import write_video
from vclight.smann.fitted import FittedSMANN
from vclight.utils.statistics import compute_t_interval

VIDEO_EPISODE_COUNT = 4
_MAX_EPISODE_FRAMES = 1000


@dataclass
class EvaluationEpisode:
    """The length in steps, the extrinsic return and the outcome of one episode."""

    length: int = 0
    extrinsic: float = 0.0
    outcome: Outcome = "timeout"
    frames: list[np.ndarray] = field(default_factory=list)
    """The last frames of the episode, uint8 RGB [H, W, 3] each, if it is recorded for the video."""


def run_episodes(
    env: EnvBase,
    select_actions: Callable[[TensorDictBase], torch.Tensor],
    episode_count: int,
    video_frame_key: str | None = PIXELS,
) -> list[EvaluationEpisode]:
    """Run a fixed quota of episodes in each environment. Taking the first to end would favor short episodes.

    Args:
        env: A batch of B environments.
        select_actions: Maps observations, [B], to actions.
        episode_count: The total number of episodes.
        video_frame_key: The frames to record in the first `VIDEO_EPISODE_COUNT` episodes. None records nothing.
    """
    env_count = env.batch_size[0]
    episodes = [EvaluationEpisode() for _ in range(episode_count)]
    episode_indices = np.arange(env_count)
    observations = env.reset()
    progress_bar = tqdm(desc="Evaluating", total=episode_count, unit="episode", leave=False, disable=None)
    with progress_bar, limit_torch_threads(env):
        while (episode_indices < episode_count).any():
            step, observations = env.step_and_maybe_reset(observations.set("action", select_actions(observations)))
            keys = ("reward", "done", "terminated", "success")
            reward, done, terminated, success = (step["next", key][:, 0].tolist() for key in keys)
            for env_index in np.flatnonzero(episode_indices < episode_count):
                episode = episodes[episode_indices[env_index]]
                episode.length += 1
                episode.extrinsic += reward[env_index]
                if video_frame_key and episode_indices[env_index] < VIDEO_EPISODE_COUNT:
                    if not episode.frames:
                        episode.frames.append(step[video_frame_key][env_index].numpy().copy())
                    episode.frames.append(step["next", video_frame_key][env_index].numpy().copy())
                    del episode.frames[:-_MAX_EPISODE_FRAMES]
                if done[env_index]:
                    episode.outcome = classify_outcome(success[env_index], terminated[env_index])
                    episode_indices[env_index] += env_count
                    progress_bar.update()
    return episodes


def summarize_episodes(episodes: Sequence[EvaluationEpisode]) -> dict[str, float]:
    """Return the rates and means of `episodes`, with `_low` and `_high` bounds: Wilson for rates, t for means."""
    metrics: dict[str, float] = {"episodes": len(episodes)}
    for name, outcome in (("success_rate", "success"), ("death_rate", "death")):
        count = sum(episode.outcome == outcome for episode in episodes)
        low, high = stats.binomtest(count, len(episodes)).proportion_ci(method="wilson")
        metrics |= {name: count / len(episodes), f"{name}_low": float(low), f"{name}_high": float(high)}
    for name in ("length", "extrinsic"):
        values = np.array([getattr(episode, name) for episode in episodes], float)
        interval = compute_t_interval(values) if len(values) > 1 else values.repeat(3).tolist()
        metrics |= zip((name, f"{name}_low", f"{name}_high"), interval, strict=True)
    return metrics


def format_evaluation(metrics: dict[str, float]) -> str:
    """Format the `metrics` from `summarize_episodes` as one sentence."""

    def format_interval(name: str, spec: str) -> str:
        return f"{metrics[name]:{spec}} [{metrics[f'{name}_low']:{spec}}, {metrics[f'{name}_high']:{spec}}]"

    return (
        f"Over {metrics['episodes']} new episodes, with 95% intervals: "
        f"success {format_interval('success_rate', '.0%')}, deaths {format_interval('death_rate', '.0%')}, "
        f"length {format_interval('length', '.1f')}, reward {format_interval('extrinsic', '.2f')}."
    )


def record_video(
    path: Path, episodes: Sequence[EvaluationEpisode], smann: FittedSMANN | None, seconds_per_step: float
) -> None:
    """Write the recorded `episodes` to `path`, a frame every `seconds_per_step`, with the scores of `smann`."""
    write_video(path, _annotate_frames(episodes, smann), seconds_per_step)


def _annotate_frames(episodes: Sequence[EvaluationEpisode], smann: FittedSMANN | None) -> Iterator[np.ndarray]:
    for number, episode in enumerate(episodes[:VIDEO_EPISODE_COUNT], 1):
        frames = np.stack(episode.frames)
        scores = smann.score(frames) if smann else None
        curves = {"fear": scores.fear.numpy(), "hope": scores.hope.numpy()} if scores else {}
        yield from draw_score_overlay(frames, curves, f"episode {number}: {episode.outcome}")
