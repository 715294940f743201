"""The training pipeline: fit a SMANN if needed, train a policy, and evaluate it."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any

from vclight.adaptation.online_adapter import OnlineAdapter
from vclight.agent import factory
from vclight.agent.episode_log import EpisodeLog
from vclight.agent.extractors import PolicyNetwork
from vclight.agent.policy import Policy
from vclight.agent.ppo import PPO
from vclight.agent.training import TrainingLoop
from vclight.demos.demonstration import Demonstration
from vclight.envs.batched import BatchedEnv
from vclight.envs.registry import is_built_in
from vclight.imitation.behavior_cloning import BehaviorCloning
from vclight.pipeline.evaluation import evaluate_policy
from vclight.pipeline.fitting import fit_or_restore_smann
from vclight.pipeline.inputs import RunInputs, load_inputs
from vclight.pipeline.result import VIDEO_FILENAME, Result, finish_run, run_unless_finished
from vclight.runs.artifacts import is_artifact
from vclight.runs.tracking import RunTracker
from vclight.settings import RunSettings
from vclight.smann.fitted import SMANN_FORMAT, FittedSMANN
from vclight.smann.frozen import FrozenSMANN
from vclight.utils.device import raise_malloc_thresholds
from vclight.utils.files import compute_sha256
from vclight.utils.seeding import SeedStream, derive_seed


def train(settings: RunSettings, policy_network: PolicyNetwork | None = None) -> Result:
    """Train and evaluate an agent. Demonstrations are recorded and a SMANN is fitted if it needs them and has none.

    Args:
        settings: The settings of `rl ppo`.
        policy_network: An instance of a custom feature extractor, instead of `policy.network`. It is trained in place.

    Returns:
        The run directory and the contents of its `summary.json`.
    """
    return run_unless_finished(settings, lambda: _run_training(settings, policy_network))


def _run_training(settings: RunSettings, policy_network: PolicyNetwork | None) -> Result:
    raise_malloc_thresholds()
    inputs = load_inputs(settings, policy_network)
    with RunTracker("agent", settings, settings.wandb, settings.out, settings.resume) as tracker:
        run_directory = tracker.run_directory
        summary: dict[str, Any] = {"inputs": {}}
        smann = inputs.smann
        clips = list(inputs.demonstrations or ()) if settings.trains_on_clips else []
        if inputs.demonstrations is not None:
            smann, summary = fit_or_restore_smann(clips or inputs.demonstrations, settings, inputs.device, tracker)
        if smann:
            summary["inputs"]["smann"] = _store_smann(smann, settings, tracker)

        adapter = _create_adapter(smann, clips, inputs, settings) if smann and settings.learns_from_experience else None
        final_smann = adapter.smann if adapter else smann
        summary |= _train_policy(final_smann, adapter, clips, inputs, settings, tracker)
        if adapter:
            (run_directory / "revised" / SMANN_FORMAT.filename).unlink(missing_ok=True)
            adapter.smann.save(run_directory / "revised")
        policy = Policy(inputs.network, settings.policy.greedy)
        tracker.log_model(policy.save(run_directory), "policy")

        if episode_count := settings.ppo.eval_episodes:
            summary["eval"] = evaluate_policy(
                policy, final_smann, settings.env, inputs.env_info, episode_count, settings.seed, run_directory
            )
            if (video_path := run_directory / VIDEO_FILENAME).exists():
                tracker.log_video(video_path, is_built_in=is_built_in(settings.env.id))
        return finish_run(summary, tracker)


def _store_smann(smann: FrozenSMANN, settings: RunSettings, tracker: RunTracker) -> str:
    """Put `smann` in the run directory, so that the original may move. Log it, and return its hash."""
    path = tracker.run_directory / SMANN_FORMAT.filename
    if not path.exists():
        smann.save(tracker.run_directory)
    if settings.smann and is_artifact(settings.smann):
        tracker.log_input_artifact(settings.smann)
    else:
        tracker.log_model(path, "smann", is_input=bool(settings.smann))
    return compute_sha256(path)


def _create_adapter(
    smann: FrozenSMANN, clips: Sequence[Demonstration], inputs: RunInputs, settings: RunSettings
) -> OnlineAdapter:
    def refit_smann(demonstrations: Sequence[Demonstration]) -> FrozenSMANN:
        from vclight.smann.fitting import fit_smann

        return fit_smann(demonstrations, settings.model, settings.seed, inputs.device, lambda _: None).smann

    actor = inputs.network.actor
    return OnlineAdapter(
        smann,
        settings.adaptation,
        clips,
        refit_smann,
        env_count=settings.ppo.envs,
        action_count=actor.head.out_features if actor.is_discrete else 1,
        fear_weight=settings.reward.fear_weight,
    )


def _train_policy(
    smann: FittedSMANN | None,
    adapter: OnlineAdapter | None,
    clips: Sequence[Demonstration],
    inputs: RunInputs,
    settings: RunSettings,
    tracker: RunTracker,
) -> dict[str, Any]:
    """Build the stages of the training loop and run it. Return its entries for `summary.json`."""
    network = inputs.network
    image_inputs, reward = factory.build_image_inputs_and_reward(
        network, smann, inputs.env_info, settings.reward, writes_smann_output=adapter is not None
    )
    imitation = None
    if clips and settings.policy.imitate:
        imitation = BehaviorCloning(network, clips, settings.policy.imitation_weight)
    ppo = PPO(network, settings.ppo, imitation.compute_loss if imitation else None)
    env_seed = derive_seed(settings.seed, SeedStream.TRAIN_ENVS)
    with closing(BatchedEnv(settings.env, settings.ppo.envs, env_seed, image_inputs)) as env:
        episode_log = EpisodeLog(tracker.checkpoint.open_log("episodes.csv"), settings.ppo.envs, settings.ppo.episodes)
        warm_start = smann if inputs.warm_start else None
        return TrainingLoop(env, reward, ppo, episode_log, imitation, adapter, warm_start, settings.seed).run(tracker)
