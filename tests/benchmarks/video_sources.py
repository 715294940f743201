"""The built-in Sidewalk, learned from video that differs from its own frames."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
from PIL import Image

from tests.benchmarks.external_envs import save_videos
from tests.benchmarks.multi_seed import map_seeds, print_conditions, train_agent
from tests.benchmarks.scenarios import record_correct_clips
from vclight.demos.episode_recorder import EpisodeRecorder
from vclight.demos.recording import record_demonstrator
from vclight.demos.settings import RecordSettings
from vclight.envs.settings import EnvSettings
from vclight.envs.sidewalk.demonstrator import SidewalkDemonstrator
from vclight.envs.sidewalk.upstream import make_upstream_sidewalk

PRETRAINED = "microsoft/resnet-18"
TEXTURES = {"brick_wall": "wood_planks", "concrete_tiles": "floor_tiles_bw", "asphalt": "water", None: "rock"}


def make_retextured_env(**options):
    env = make_upstream_sidewalk(**options)
    add_room = env.unwrapped.add_rect_room
    env.unwrapped.add_rect_room = lambda **room: add_room(
        **room | {key: TEXTURES[room.get(key)] for key in ("wall_tex", "floor_tex")}
    )
    return env


def make_third_person_env(**options):
    """The camera is 1.5 m behind the agent, 2.5 m up, and looks 25 degrees down. MiniWorld draws a red triangle."""
    env = make_upstream_sidewalk(**options)
    world = env.unwrapped
    render = env.unwrapped._render_world
    world.params = world.params.copy()
    for name, value in (("cam_fwd_disp", -1.5), ("cam_height", 2.5), ("cam_pitch", -25)):
        world.params.set(name, value)
    world._render_world = lambda buffer, render_agent: render(buffer, True)
    return env


gym.register("Retextured-v0", make_retextured_env)
gym.register("FromBehind-v0", make_third_person_env)


def record_clips(env_id, seed):
    return record_demonstrator(
        EpisodeRecorder(EnvSettings(id=env_id), RecordSettings(good=26, bad=26), "scripted"), SidewalkDemonstrator, seed
    )


def record_enlarged_clips(seed):
    """Yield clips at 640x480, and at 24 frames a second instead of 30."""
    for clip in record_correct_clips(seed):
        resampled = clip.frames[np.arange(len(clip.frames) - 1, -0.5, -1.25).round().astype(int)[::-1]]
        frames = np.stack([Image.fromarray(frame).resize((640, 480), Image.Resampling.BICUBIC) for frame in resampled])
        yield replace(clip, frames=frames, seconds_per_step=1 / 24)


VIDEO_SOURCES = {
    "enlarged": record_enlarged_clips,
    "other-textures": partial(record_clips, "Retextured-v0"),
    "third-person": partial(record_clips, "FromBehind-v0"),
}


def _train_agent(name, condition, seed):
    settings = {"demos": save_videos(VIDEO_SOURCES[name](seed), Path(name, str(seed), "clips"))}
    settings |= (
        {"model.pretrained": PRETRAINED} if condition == "pretrained" else {"unlike_footage": name != "enlarged"}
    )
    return {condition: train_agent(Path(name, str(seed), condition), seed, settings)}


def run_benchmark(name, condition, seeds=range(100, 105)):
    print_conditions(map_seeds(partial(_train_agent, name, condition), seeds))
