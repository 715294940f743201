"""Start-up time, and the scaling of each public interface from one input to one ten times as large."""

import subprocess
import sys
import time
from contextlib import closing
from functools import cache, partial
from pathlib import Path

import av
import gymnasium as gym
import numpy as np
from torchrl.envs import TransformedEnv

import vclight
from tests.benchmarks.commands import measure_command
from tests.benchmarks.scenarios import record_correct_clips
from vclight import pipeline
from vclight.demos.directory import iterate_demonstrations
from vclight.frames.resampling import ResamplingConfig
from vclight.frames.video_writer import write_video
from vclight.settings import EvalSettings, FitSettings, RunSettings
from vclight.study.report import write_report
from vclight.utils.files import write_json

SIDEWALK = "vclight/Sidewalk-v0"
NO_WANDB = {"wandb.mode": "disabled"}


def measure_seconds(function):
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


@cache
def write_videos(count):
    for clip in record_correct_clips(0, count, count):
        (path := Path(f"videos-{count}", clip.name).with_suffix(".mp4")).parent.mkdir(parents=True, exist_ok=True)
        write_video(path, clip.frames.repeat(4, 1).repeat(4, 2), 1 / 30)
    return f"videos-{count}"


@cache
def fit_smann(slots=512):
    return str(
        pipeline.fit(
            FitSettings.parse(NO_WANDB | {"demos": write_videos(5), "model": {"steps": 50, "slots": slots}})
        ).output_directory
    )


def train_agent(**ppo):
    return pipeline.train(
        RunSettings.parse(NO_WANDB | {"smann": fit_smann(), "ppo": {"eval_episodes": 0} | ppo})
    ).output_directory


def step_transform(envs):
    with closing(
        TransformedEnv(
            vclight.make_batched_env(SIDEWALK, envs), vclight.VicariousReward(vclight.load_smann(fit_smann()))
        )
    ) as env:
        env.rollout(100, break_when_any_done=False)


def step_wrapper(steps):
    env = vclight.VicariousRewardWrapper(gym.make(SIDEWALK), vclight.load_smann(fit_smann()))
    env.reset(seed=0)
    for _ in range(steps):
        env.step(0)


@cache
def write_study(runs):
    """Write a study that lists one finished run `runs` times, under two conditions."""
    run = train_agent(total_steps=8192).resolve()
    entries = [{"condition": "ab"[seed % 2], "seed": seed, "folder": str(run), "fit": None} for seed in range(runs)]
    (directory := Path(f"study-{runs}")).mkdir(exist_ok=True)
    write_json(directory / "study.json", {"version": 1, "name": "timed", "baseline": "a", "runs": entries})
    return directory


def benchmark_scaling():
    agent = train_agent(total_steps=512)
    frames = np.zeros((2000, 60, 80, 3), np.uint8)
    # Fill the caches and compile the kernels before timing.
    write_videos(50)
    fit_smann(512)
    fit_smann(5120)
    step_transform(2)
    write_report(write_study(10))
    write_study(100)
    for name, small, function in (
        (
            "reading, pairs of clips",
            5,
            lambda n: list(iterate_demonstrations(write_videos(n), ResamplingConfig(1 / 30, 32))),
        ),
        (
            "fitting, pairs of clips",
            5,
            lambda n: pipeline.fit(FitSettings.parse(NO_WANDB | {"demos": write_videos(n), "model.steps": 50})),
        ),
        ("scoring 2,000 frames, slots", 512, lambda n: vclight.load_smann(fit_smann(n)).score(frames)),
        ("100 steps of the Transform, environments", 8, step_transform),
        ("the wrapper, steps", 200, step_wrapper),
        ("PPO, steps", 2048, lambda n: train_agent(total_steps=n)),
        ("evaluation, episodes", 20, lambda n: pipeline.evaluate(agent, EvalSettings(episodes=n))),
        ("a report, runs", 10, lambda n: write_report(write_study(n))),
    ):
        times = [measure_seconds(partial(function, size)) for size in (small, 10 * small)]
        print(f"{name}: {small} in {times[0]:.2f} s, {10 * small} in {times[1]:.2f} s; ratio {times[1] / times[0]:.1f}")


def benchmark_run_length():
    for steps in (20_000, 200_000):
        flags = f"--smann={fit_smann()} --ppo.total_steps={steps} --ppo.eval_episodes=0 --wandb.mode=disabled"
        print("{:,} steps: {:.1f} s and {:.2f} GB".format(steps, *measure_command("vclight.rl", "ppo", *flags.split())))


def benchmark_startup():
    for flag in ("--help", "--ppo.totl_steps=1"):
        command = [sys.executable, "-m", "vclight.rl", "ppo", flag]
        run_command = partial(subprocess.run, command, capture_output=True)
        print(f"{flag}: {min(measure_seconds(run_command) for _ in range(5)):.2f} s")


def benchmark_long_video(minutes=60):
    """Score `minutes` of 720p video, made by repeating one encoded 10-second segment."""
    frames = np.concatenate([clip.frames for clip in record_correct_clips(0, 8, 1)])[:300]
    write_video(Path("short.mp4"), (frame.repeat(12, 0).repeat(16, 1) for frame in frames), 1 / 30)
    with av.open("long.mp4", "w") as long:
        stream = None
        for repetition in range(6 * minutes):
            with av.open("short.mp4") as short:
                source = short.streams.video[0]
                stream = stream or long.add_stream_from_template(source)
                for packet in (packet for packet in short.demux(source) if packet.size):
                    packet.pts, packet.dts = (
                        timestamp + repetition * source.duration for timestamp in (packet.pts, packet.dts)
                    )
                    packet.stream = stream
                    long.mux(packet)

    def decode():
        with av.open("long.mp4") as video:
            video.streams.video[0].codec_context.thread_type = "AUTO"
            for _ in video.decode(video=0):
                pass

    smann = fit_smann()
    decode_seconds = measure_seconds(decode)
    score_seconds, memory = measure_command("vclight.score", smann, "long.mp4", "--video=false")
    print(f"PyAV alone {decode_seconds:.1f} s; score {score_seconds:.1f} s and {memory:.2f} GB", end=": ")
    print(f"{decode_seconds / score_seconds:.0%} of PyAV's speed")
