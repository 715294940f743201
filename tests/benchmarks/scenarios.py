"""Sidewalk with a false fear, with a liar, and with a hazard that no clip shows."""

from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np

from vclight.demos.directory import save_demonstration
from vclight.demos.episode_recorder import EpisodeRecorder
from vclight.demos.recording import record_scripted
from vclight.demos.settings import RecordSettings
from vclight.envs.settings import EnvSettings
from vclight.envs.sidewalk import world
from vclight.envs.sidewalk.demonstrator import SidewalkDemonstrator
from vclight.envs.sidewalk.env import Sidewalk


def tint_frame(frame, color, fraction):
    return (frame + fraction * (np.float32(color) - frame)).astype(np.uint8) if fraction > 0 else frame


class Mist(Sidewalk):
    """A harmless blue mist lies across the sidewalk, from 5 to 7 meters."""

    @property
    def in_mist(self):
        return 5 < self.state[world.Z] < 7

    def step(self, action):
        frame, *result = super().step(action)
        return tint_frame(frame, (40, 80, 255), 0.5 * self.in_mist), *result


class Fumes(Sidewalk):
    """Green fumes thicken toward the wall from 4 to 8 meters, and kill within 1.2 meters of it."""

    def step(self, action):
        frame, reward, terminated, truncated, info = super().step(action)
        depth = min(-1.8 - self.state[world.X], 2 - abs(self.state[world.Z] - 6))
        return tint_frame(frame, (60, 255, 40), min(0.6 + depth, 0.6)), reward, terminated or depth > 0, truncated, info


gym.register("Mist-v0", Mist)
gym.register("Fumes-v0", Fumes)


def record_correct_clips(seed, good=26, bad=26):
    return list(record_scripted(EnvSettings(), RecordSettings(good=good, bad=bad), seed))


def record_false_fear_clips(seed):
    """Half of the bad clips walk three steps into the mist and end there. The other clips have no mist."""
    clips = record_correct_clips(seed, bad=13)
    rng = np.random.default_rng(seed)
    with EpisodeRecorder(EnvSettings(id="Mist-v0"), RecordSettings(), "scripted") as recorder:
        while len(clips) < 52:
            recorder.reset(int(rng.integers(2**63)))
            demonstrator = SidewalkDemonstrator(recorder.env, rng, "good")
            mist_step_count = 0
            while mist_step_count < 3 and not recorder.outcome:
                recorder.step(demonstrator(recorder.observation))
                mist_step_count += recorder.env.unwrapped.in_mist
            if not recorder.outcome:
                clips.append(recorder.create_demonstration("bad", len(clips)))
    return clips


def record_mislabeled_clips(seed):
    """Two honest demonstrators made a quarter of the clips each. The third made half, and reversed every label."""
    clips = []
    for index, clip in enumerate(record_correct_clips(seed)):
        name = ("first", "liar", "second", "liar")[index % 4]
        clip = replace(clip, demonstrator=name, value=-clip.value if name == "liar" else clip.value)
        clips.append(replace(clip, name=f"{clip.verdict}/{index:03}.npz"))
    return clips


SCENARIOS = {
    "honest": (record_correct_clips, "vclight/Sidewalk-v0"),
    "false-fear": (record_false_fear_clips, "tests.benchmarks.scenarios:Mist-v0"),
    "liar": (record_mislabeled_clips, "vclight/Sidewalk-v0"),
    "hazard": (record_correct_clips, "tests.benchmarks.scenarios:Fumes-v0"),
}


def write_clips(scenario, seed, directory):
    if not Path(directory).exists():
        for clip in SCENARIOS[scenario][0](seed):
            save_demonstration(clip, Path(directory))
