"""The classic conditioning experiments, from pixels. A cue is a blue square on the gray of the synthetic clips."""

import numpy as np
import torch
from tensordict import TensorDict

from tests.support import synthetic
from vclight import VicariousReward
from vclight.adaptation.memory_updater import OUTCOME_KEY, MemoryUpdater
from vclight.adaptation.settings import AdaptationSettings
from vclight.smann.mutable import MutableSMANN

CUE_REGIONS = {"A": np.s_[:6, :6], "B": np.s_[:6, 10:], "C": np.s_[10:, :6]}


def make_rollout(frames, ends_episode=True):
    """Return the steps of one environment through `frames`, [T + 1, H, W, 3], as a Collector's batch, [1, T]."""
    step_count = len(frames) - 1
    done = (torch.arange(step_count) == step_count - 1).view(1, -1, 1) & ends_episode
    next_step = {"pixels": frames[None, 1:], "reward": torch.zeros(1, step_count, 1), "done": done}
    next_step["terminated"] = done
    return TensorDict({"pixels": frames[None, :-1], "next": next_step}, [1, step_count], names=[None, "time"])


class ConditioningSubject:
    """A copy of `smann` with a reward Transform and a memory updater. `settings` are of the `adaptation` group."""

    def __init__(self, smann, **settings):
        self.smann = MutableSMANN(smann)
        self.rng = np.random.default_rng(0)
        self.reward = VicariousReward(
            self.smann, has_terminal_frames=True, checks_colors=False, writes_smann_output=True
        )
        self.memory_updater = MemoryUpdater(self.smann, AdaptationSettings(**settings), env_count=1, action_count=2)

    def render_frames(self, cues_by_step):
        """Each step is its cues, `.` for none, or `R` for the red with which the bad clips end."""
        frames = self.rng.integers(60, 100, (len(cues_by_step), 16, 16, 3), np.uint8)
        for frame, cues in zip(frames, cues_by_step, strict=True):
            frame += np.uint8(150 * synthetic.RED * (cues == "R"))
            for cue in CUE_REGIONS.keys() & set(cues):
                frame[CUE_REGIONS[cue]] = (80, 80, 255)
        return torch.from_numpy(frames)

    def run_episodes(
        self, cues_by_step, is_death, episode_count=1, is_success=False, is_rewarded=False, actions=(0, 1)
    ):
        for _ in range(episode_count):
            rollout = self.reward(make_rollout(self.render_frames(cues_by_step.split())))
            done = rollout["next", "done"][..., 0]
            rollout["action"] = np.resize(actions, done.shape)
            rollout[OUTCOME_KEY] = {
                "died": done & is_death,
                "succeeded": done & is_success,
                "is_unrewarded": torch.full(done.shape, not is_rewarded),
            }
            self.memory_updater.update_memory(rollout)
            self.reward.set_smann(self.smann)

    def measure_fear(self, cues):
        return float(self.smann.score(self.render_frames([cues] * 12)).fear.mean())


def measure_fear_gain(subject, cue, cues_by_step, **options):
    """Return the change in the fear of `cue` over `subject.run_episodes(cues_by_step, **options)`."""
    initial_fear = subject.measure_fear(cue)
    subject.run_episodes(cues_by_step, **options)
    return subject.measure_fear(cue) - initial_fear


def measure_blocking(smann):
    """Return the fear that cue B gains beside a cue that is already feared, and beside one that is not."""
    blocked = ConditioningSubject(smann)
    control = ConditioningSubject(smann)
    blocked.run_episodes(". . A", is_death=True, episode_count=10)
    return [
        measure_fear_gain(subject, "B", ". . AB", is_death=True, episode_count=10) for subject in (blocked, control)
    ]


def measure_higher_order_conditioning(smann):
    """Return the fear gained, without any death, by a cue that precedes the feared red and by one that does not."""
    subject = ConditioningSubject(smann)
    initial_fear = {cue: subject.measure_fear(cue) for cue in "AC"}
    for _ in range(5):
        subject.run_episodes(". . A A A R R R", is_death=False)
        subject.run_episodes(". . C C C . . .", is_death=False)
    return [subject.measure_fear(cue) - initial_fear[cue] for cue in "AC"]
