"""Loading and validating the inputs of a run, before anything is written."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import torch

from vclight.agent import factory
from vclight.agent.extractors import PolicyNetwork
from vclight.agent.networks import ActorCritic
from vclight.demos.demonstration import Demonstration
from vclight.demos.directory import iterate_demonstrations
from vclight.demos.recording import record_scripted
from vclight.demos.windows import preprocess_clips
from vclight.envs.factory import EnvInfo, get_env_info, validate_env
from vclight.envs.observations import PIXELS
from vclight.frames.color_histogram import ColorCheck, calibrate_color_check
from vclight.frames.resampling import ResamplingConfig, validate_step_duration
from vclight.pipeline.color_check import validate_env_colors
from vclight.reward.rules import make_rule
from vclight.runs.artifacts import resolve_artifact
from vclight.settings import RunSettings
from vclight.smann.fitted import SMANN_FORMAT
from vclight.smann.frozen import FrozenSMANN, load_smann
from vclight.smann.network import SMANNNetwork, create_window_config
from vclight.utils.device import resolve_device
from vclight.utils.seeding import SeedStream, derive_seed


@dataclass(frozen=True)
class RunInputs:
    """The validated inputs of a training run."""

    device: torch.device
    env_info: EnvInfo
    smann: FrozenSMANN | None
    """The SMANN of `--smann`."""
    demonstrations: Iterable[Demonstration] | None
    """The clips to fit a SMANN on, if the run needs one and was given none."""
    network: ActorCritic
    """The untrained policy, on `device`."""
    warm_start: bool
    """Whether the policy's encoder starts from the SMANN's."""


def load_inputs(settings: RunSettings, policy_network: PolicyNetwork | None = None) -> RunInputs:
    """Load and validate what `settings` name. `policy_network` is an instance of a custom feature extractor."""
    device = resolve_device(settings.device)
    env_info = validate_env(settings.env, needs_frames=settings.reward.uses_smann)
    make_rule(settings.reward)  # Validates a custom rule.
    smann = None
    demonstrations = None
    if settings.smann:
        smann = _load_input_smann(settings.smann, settings, device)
        validate_step_duration(smann.seconds_per_step, "the SMANN", env_info.seconds_per_step, settings.env.id)
    elif settings.reward.uses_smann:
        demonstrations = load_demonstrations(settings)
        for clip in demonstrations if settings.demos else ():
            validate_step_duration(clip.seconds_per_step, clip.name, env_info.seconds_per_step, settings.env.id)

    model = smann.settings if smann else settings.model
    if (settings.smann or settings.demos) and not (settings.unlike_footage or settings.resume or model.pretrained):
        preprocessor = create_window_config(model).preprocessor
        clips = [preprocessor(clip.frames) for clip in demonstrations or () if clip.trust]
        check = smann.create_color_check() if smann else ColorCheck(*calibrate_color_check(clips))
        validate_env_colors(settings.env, check, preprocessor)

    # The SMANN's encoder is useful to the policy only if both read the same image.
    warm_start = (
        settings.warm_start and env_info.reward_frame_key == PIXELS and policy_network is None and not model.pretrained
    )
    torch.manual_seed(derive_seed(settings.seed, SeedStream.POLICY))
    network = factory.build_network(settings.policy, model, env_info, warm_start, policy_network)
    return RunInputs(device, env_info, smann, demonstrations, network.to(device), warm_start)


def load_demonstrations(settings: RunSettings) -> Iterable[Demonstration]:
    """Return the validated clips of `settings.demos` as a list, or else an iterator that records scripted ones."""
    SMANNNetwork(settings.model)  # Validates a custom encoder before anything is recorded.
    if not settings.demos:
        return record_scripted(settings.env, settings.record, settings.seed)
    seconds_per_step = settings.env.seconds_per_step or get_env_info(settings.env).seconds_per_step
    resampling = ResamplingConfig(seconds_per_step, settings.model.frame_size)
    with resolve_artifact(settings.demos) as directory:
        demonstrations = list(iterate_demonstrations(directory, resampling))
    preprocess_clips(demonstrations, create_window_config(settings.model))
    return demonstrations


def _load_input_smann(source: str, settings: RunSettings, device: torch.device) -> FrozenSMANN:
    """Load `source`, or for a resumed run the copy in its run directory."""
    copy_path = Path(settings.resume or "", SMANN_FORMAT.filename).expanduser()
    with resolve_artifact(str(copy_path) if settings.resume and copy_path.exists() else source) as path:
        return load_smann(path, device, allow=settings.allow)
