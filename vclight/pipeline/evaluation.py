"""Evaluation of a trained policy, as a command or as the last stage of training."""

import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import torch

from vclight.agent import evaluation
from vclight.agent.networks import ActorCritic
from vclight.agent.policy import Policy, load_policy
from vclight.envs.batched import BatchedEnv, ImageInputs
from vclight.envs.factory import EnvInfo, find_render_error, validate_env
from vclight.envs.observations import PIXELS, ObservationLayout
from vclight.envs.settings import EnvSettings
from vclight.pipeline.result import VIDEO_FILENAME, Result
from vclight.runs.directory import create_output_directory, write_summary
from vclight.settings import EvalSettings
from vclight.smann.fitted import SMANN_FORMAT, FittedSMANN
from vclight.smann.frozen import load_smann
from vclight.utils.device import resolve_device
from vclight.utils.errors import VclightError
from vclight.utils.seeding import SeedStream, derive_seed

_MAX_ENV_COUNT = 20


def evaluate(run_directory: Path, settings: EvalSettings) -> Result:
    """Evaluate the policy in `run_directory`. The results go to `settings.out`, or to a new subdirectory of the run."""
    device = resolve_device(settings.device)
    policy = load_policy(run_directory, device, settings.greedy, allow=settings.allow)
    has_smann = (run_directory / SMANN_FORMAT.filename).exists()
    smann = load_smann(run_directory, device, allow=settings.allow) if has_smann else None
    env = settings.env.model_copy(update={"adapter_version": policy.network.layout.adapter_version})
    env_info = validate_env(env, needs_frames=False)
    _validate_spaces(policy.network, env_info, env.id)
    output_directory = create_output_directory(settings.out, "eval", parent=run_directory)
    metrics = evaluate_policy(policy, smann, env, env_info, settings.episodes, settings.seed, output_directory)
    summary = {"eval": metrics, "settings": settings.to_flat_dict()}
    write_summary(output_directory, summary)
    return Result(output_directory, summary)


def evaluate_policy(
    policy: Policy,
    smann: FittedSMANN | None,
    env: EnvSettings,
    env_info: EnvInfo,
    episode_count: int,
    seed: int,
    output_directory: Path,
) -> dict[str, float]:
    """Run `policy` without a death penalty, and return the metrics of `summarize_episodes`.

    Args:
        policy: The policy to evaluate.
        smann: Its fear and hope are drawn beside the video.
        env: The `env` settings.
        env_info: The description of that environment.
        episode_count: The number of episodes.
        seed: The run's seed, from which the evaluation seed is derived.
        output_directory: Receives `video.mp4`, unless the environment has no frames.
    """
    seed = derive_seed(seed, SeedStream.EVALUATION)
    torch.manual_seed(seed)
    env = env.model_copy(update={"death_penalty": 0.0})

    def run_episodes(count: int, image_inputs: ImageInputs | None = None) -> list[evaluation.EvaluationEpisode]:
        with closing(BatchedEnv(env, min(count, _MAX_ENV_COUNT), seed, image_inputs)) as batched_env:
            wrapped_env = policy.network.wrap_env(batched_env)
            video_frame_key = env_info.reward_frame_key if image_inputs is None else None
            return evaluation.run_episodes(wrapped_env, policy.select_actions, count, video_frame_key)

    if env_info.reward_frame_key == PIXELS:
        episodes = run_episodes(episode_count)
        video_episodes = episodes
    else:  # render() takes most of the time, and only the video needs it.
        episodes = run_episodes(episode_count, policy.network.image_inputs)
        if render_error := find_render_error(env):
            print(f"The evaluation has no video: {render_error}.", file=sys.stderr)
            return evaluation.summarize_episodes(episodes)
        video_episodes = run_episodes(min(episode_count, evaluation.VIDEO_EPISODE_COUNT))
    evaluation.record_video(output_directory / VIDEO_FILENAME, video_episodes, smann, env_info.seconds_per_step)
    return evaluation.summarize_episodes(episodes)


def _validate_spaces(network: ActorCritic, env_info: EnvInfo, env_id: str) -> None:
    if env_info.action_space != network.action_space:
        raise VclightError(
            f"Action space mismatch: env.id={env_id!r} has {env_info.action_space}, expected {network.action_space}. "
            "Set --env.id and --env.kwargs to an environment with the same actions as in training."
        )
    # Axis order and value range may differ, because each environment's own layout converts its images.
    layout = env_info.layout
    expected = network.layout
    if replace(layout, image_layout=expected.image_layout) != expected or layout.frame_count != expected.frame_count:
        raise VclightError(
            f"env.id={env_id!r} does not observe what the policy was trained on: it has {_format_layout(layout)}, "
            f"expected {_format_layout(expected)}. Set --env.id, --env.kwargs and --env.image as in training."
        )


def _format_layout(layout: ObservationLayout) -> str:
    image = "no image" if layout.image_key_path is None else f"{layout.frame_count} frames at {layout.image_key_path}"
    return f"{image} and {layout.vector_size} vector entries at {layout.vector_entries}"
