"""The log of finished training episodes (`episodes.csv`), with rolling metrics and the moment of solving."""

import csv
import time
from typing import Any, NamedTuple, TextIO

import numpy as np
from tensordict import TensorDictBase

from vclight.envs.outcomes import Outcome, classify_outcome
from vclight.runs.resume_checkpoint import Resumable

ROLLING_EPISODE_COUNT = 100
SOLVED_SUCCESS_COUNT = 90
_SOLVED_METRIC_KEYS = ("solved_at_steps", "solved_at_seconds", "deaths_before_solved")


class EpisodeRecord(NamedTuple):
    """A row of `episodes.csv`. `env_steps` and `seconds` count from the start of training. Returns are unweighted."""

    episode: int
    env_steps: int
    seconds: float
    length: int
    extrinsic: float
    vicarious: float
    outcome: Outcome


class EpisodeLog(Resumable):
    """Writes an `EpisodeRecord` for each finished episode.

    Args:
        file: The CSV file to append to. If it is empty, a header is written first.
        env_count: The number of parallel environments, B.
        max_episodes: Nothing is recorded after this many episodes. None is no limit.
    """

    state_attributes = (
        "_active_episode_totals",
        "_has_finished",
        "_recent_episodes",
        "_recent_success_count",
        "_success_rate_integral",
        "seconds",
        "env_steps",
        "episode_count",
        "death_count",
        "solved_metrics",
    )

    def __init__(self, file: TextIO, env_count: int, max_episodes: int | None = None) -> None:
        self.env_steps = 0
        self.episode_count = 0
        self.death_count = 0
        self.solved_metrics: dict[str, float] = {}
        self._file = file
        self._writer = csv.writer(file, lineterminator="\n")
        self._max_episodes = max_episodes
        self._active_episode_totals = np.zeros((env_count, 3))  # Length, extrinsic return and vicarious return.
        self._has_finished = np.zeros(env_count, bool)
        self._recent_episodes: list[tuple[Any, ...]] = []  # Plain tuples, which a checkpoint can load.
        self._recent_success_count = 0
        self._success_rate_integral = 0.0
        self._start_time = time.perf_counter()
        if not file.tell():
            self._writer.writerow(EpisodeRecord._fields)

    @property
    def seconds(self) -> float:
        """The wall time of training so far, summed over resumes."""
        return time.perf_counter() - self._start_time

    @seconds.setter
    def seconds(self, seconds: float) -> None:
        self._start_time = time.perf_counter() - seconds

    @property
    def has_reached_limit(self) -> bool:
        """Whether `max_episodes` episodes have finished."""
        return self.episode_count == self._max_episodes

    def record_rollout(self, rollout: TensorDictBase) -> None:
        """Record the episodes that end in `rollout`, [B, T], in order of time."""
        keys = ("done", "terminated", "success", "extrinsic_reward", "vicarious_reward")
        done, terminated, success, extrinsic, vicarious = (rollout["next", key][..., 0].cpu().numpy().T for key in keys)
        increments = np.stack([np.ones_like(extrinsic), extrinsic, vicarious], -1)
        step_count, env_count = done.shape
        for step in range(step_count):
            self._active_episode_totals += increments[step]
            self.env_steps += env_count
            self._success_rate_integral += env_count * self._recent_success_count / ROLLING_EPISODE_COUNT
            for env_index in np.flatnonzero(done[step]).tolist():
                self._record_episode(env_index, classify_outcome(success[step, env_index], terminated[step, env_index]))
                if self.has_reached_limit:
                    break
            if self.has_reached_limit:
                break
        self._file.flush()

    def discard_active_episodes(self) -> None:
        """Treat the next rollout as the start of an episode in every environment."""
        self._active_episode_totals[:] = 0

    def get_rolling_metrics(self) -> dict[str, float]:
        """Return the running totals, and the means over the last 100 episodes."""
        metrics: dict[str, float] = {
            "env_steps": self.env_steps,
            "train/episodes": self.episode_count,
            "train/deaths": self.death_count,
        }
        if count := len(self._recent_episodes):
            *_, lengths, extrinsic, vicarious, outcomes = zip(*self._recent_episodes, strict=True)
            metrics |= {
                "train/success_rate": outcomes.count("success") / count,
                "train/death_rate": outcomes.count("death") / count,
                "train/length": sum(lengths) / count,
                "reward/extrinsic": sum(extrinsic) / count,
                "reward/vicarious": sum(vicarious) / count,
            }
        return metrics

    def compute_objective(self) -> float:
        """Return the sweep objective: successes among the last 100 episodes over 100, averaged over all steps."""
        return self._success_rate_integral / max(self.env_steps, 1)

    def get_summary(self) -> dict[str, float | None]:
        """Return the entries for `summary.json`. Those about solving are None if the task was never solved."""
        return {
            "objective": self.compute_objective(),
            "env_steps": self.env_steps,
            "episodes": self.episode_count,
            "deaths": self.death_count,
            "seconds": round(self.seconds, 3),
            **{key: self.solved_metrics.get(key) for key in _SOLVED_METRIC_KEYS},
        }

    def _record_episode(self, env_index: int, outcome: Outcome) -> None:
        length, extrinsic, vicarious = self._active_episode_totals[env_index].round(6).tolist()
        self._active_episode_totals[env_index] = 0
        self._has_finished[env_index] = True
        self.episode_count += 1
        self.death_count += outcome == "death"
        seconds = round(self.seconds, 3)
        record = EpisodeRecord(self.episode_count, self.env_steps, seconds, int(length), extrinsic, vicarious, outcome)
        self._writer.writerow(record)
        self._recent_episodes = [*self._recent_episodes[1 - ROLLING_EPISODE_COUNT :], tuple(record)]
        self._recent_success_count = sum(episode[-1] == "success" for episode in self._recent_episodes)
        if not self.solved_metrics and self._is_solved():
            values = self.env_steps, seconds, self.death_count
            self.solved_metrics = dict(zip(_SOLVED_METRIC_KEYS, values, strict=True))

    def _is_solved(self) -> bool:
        return (
            len(self._recent_episodes) == ROLLING_EPISODE_COUNT
            and bool(self._has_finished.all())
            and self._recent_success_count >= SOLVED_SUCCESS_COUNT
        )
