"""Any Gymnasium environment as a batched TorchRL environment."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from tensordict import TensorDict, TensorDictBase
from torchrl.data import Bounded, Categorical, Composite, TensorSpec, Unbounded
from torchrl.envs import EnvBase

from vclight.envs.actions import to_env_actions
from vclight.envs.factory import find_render_error, get_env_info
from vclight.envs.observations import FRAME_STACK, PIXELS, RENDERED, VECTOR
from vclight.envs.settings import EnvSettings
from vclight.envs.worker_pool import ArrayBatch, EnvWorkerPool
from vclight.utils.device import use_torch_threads
from vclight.utils.errors import VclightError
from vclight.utils.seeding import derive_seed

ImageInputs = Mapping[str, tuple[str, Callable[[Any], torch.Tensor]]]
"""For each image key to observe, the key of its source frames and the function that preprocesses them."""

_FRAME_KEYS = (PIXELS, FRAME_STACK, RENDERED)
_FLAG_KEYS = ("done", "terminated", "truncated", "success")


class BatchedEnv(EnvBase):
    """`env_count` copies of the environment of `settings`.

    It observes whichever it has of `pixels` and `rendered`, uint8 RGB [B, H, W, 3], and `vector`, float [B, N].
    Of a frame stack, `pixels` is the newest frame, and `frame_stack` has all of them, [B, frames, H, W, 3].
    `success`, bool [B, 1], is for logging and is not an input of the policy.

    Args:
        settings: The `env` settings.
        env_count: The batch size B.
        seed: The seed from which each environment's seed is derived.
        image_inputs: If given, the only images to observe. They are preprocessed at each step, so that a rollout
            never stores full-size frames.
    """

    def __init__(
        self, settings: EnvSettings, env_count: int, seed: int, image_inputs: ImageInputs | None = None
    ) -> None:
        super().__init__(batch_size=torch.Size([env_count]), device=None)
        self.env_info = get_env_info(settings)
        self._image_inputs = image_inputs
        self._settings = settings
        source_keys = [self.env_info.reward_frame_key]
        if image_inputs is not None:
            source_keys = [source_key for source_key, _ in image_inputs.values()]
        self._worker_pool = EnvWorkerPool(settings, self.env_info.layout, RENDERED in source_keys, env_count)
        try:  # No space declares the size of rendered frames, so the specs come from a reset.
            observations = self._worker_pool.reset(np.ones(env_count, bool), np.full(env_count, 0, object))
            self._example_observations = self._preprocess_images(observations)
        except BaseException:
            self._worker_pool.close()
            raise
        flag = Categorical(2, (env_count, 1), dtype=torch.bool)
        specs = {key: _create_observation_spec(example) for key, example in self._example_observations.items()}
        self.observation_spec = Composite(**specs, success=flag.clone(), shape=(env_count,))
        self.action_spec = _create_action_spec(self.env_info.action_space, env_count)
        self.reward_spec = Unbounded((env_count, 1))
        self.done_spec = Composite(done=flag.clone(), terminated=flag.clone(), truncated=flag, shape=(env_count,))
        self._set_seed(seed)
        self._restored_observations: ArrayBatch | None = None

    def get_state(self) -> dict[str, Any] | None:
        """Return a snapshot of the simulator, or None if this environment does not support one."""
        return self._worker_pool.resumable_envs.get_state() if self._worker_pool.resumable_envs else None

    def set_state(self, snapshot: dict[str, Any]) -> None:
        """Restore `snapshot` from `get_state`. The next `reset` returns its observations and starts no episode."""
        assert self._worker_pool.resumable_envs
        self._restored_observations = self._preprocess_images(self._worker_pool.resumable_envs.set_state(snapshot))
        self._set_seed(None)

    @property
    def process_count(self) -> int:
        """The number of processes that step the environments, including this one."""
        return self._worker_pool.process_count

    def step_and_maybe_reset(self, tensordict: TensorDictBase) -> tuple[TensorDictBase, TensorDictBase]:
        """Equivalent to TorchRL's method, whose generic key handling takes longer than a step of Sidewalk."""
        results = self._step_envs(tensordict)
        return tensordict.set("next", self._to_tensordict(results)), self._reset_envs(results["done"], results)

    def close(self, *, raise_if_closed: bool = False) -> None:
        """Close the environments and stop the workers. `raise_if_closed` is ignored."""
        self._worker_pool.close()
        self.is_closed = True

    def _set_seed(self, seed: int | None) -> None:
        self._seeds = np.full(self.batch_size[0], None, object)
        if seed is not None:
            self._seeds[:] = [self._settings.narrow_seed(derive_seed(seed, index)) for index in range(len(self._seeds))]

    def _reset(self, tensordict: TensorDictBase | None = None, **_: Any) -> TensorDictBase:
        reset_flags = None if tensordict is None else tensordict.get("_reset", None)
        mask = np.ones(self.batch_size[0], bool) if reset_flags is None else reset_flags.cpu().numpy().ravel()
        if observations := self._restored_observations:
            self._restored_observations = None
            return self._reset_envs(np.zeros_like(mask), observations)
        # The rows outside the mask are placeholders: TorchRL keeps its own observations for them.
        return self._reset_envs(mask, self._example_observations)

    def _step(self, tensordict: TensorDictBase) -> TensorDictBase:
        return self._to_tensordict(self._step_envs(tensordict))

    def _step_envs(self, tensordict: TensorDictBase) -> ArrayBatch:
        actions = tensordict.get("action").cpu().numpy()
        actions = to_env_actions(actions, self.env_info.action_space, self._settings.adapter_version)
        results = self._preprocess_images(self._worker_pool.step(actions))
        for key in ("reward", VECTOR):
            if key in results and not np.isfinite(results[key]).all():
                raise VclightError(f"{self._settings.id} returned a {key} that is NaN or infinite. Correct it there.")
        reward = results["reward"] - self._settings.death_penalty * (results["terminated"] & ~results["success"])
        return results | {"reward": reward.astype(np.float32), "done": results["terminated"] | results["truncated"]}

    def _reset_envs(self, mask: np.ndarray, current_observations: ArrayBatch) -> TensorDictBase:
        """Reset the environments in `mask`, bool [B]. The others keep `current_observations`."""
        observations = {key: current_observations[key].copy() for key in self._example_observations}
        if mask.any():
            for key, initial in self._preprocess_images(self._worker_pool.reset(mask, self._seeds)).items():
                observations[key][mask] = initial
            self._seeds[mask] = None
        return self._to_tensordict(observations | {key: np.zeros_like(mask) for key in _FLAG_KEYS})

    def _preprocess_images(self, batch: ArrayBatch) -> ArrayBatch:
        if self._image_inputs is None:
            return batch
        images = {key: preprocess(batch[source]).numpy() for key, (source, preprocess) in self._image_inputs.items()}
        return {key: array for key, array in batch.items() if key not in _FRAME_KEYS} | images

    def _to_tensordict(self, batch: ArrayBatch) -> TensorDictBase:
        tensors = {key: torch.from_numpy(array[:, None] if array.ndim == 1 else array) for key, array in batch.items()}
        return TensorDict(tensors, self.batch_size)


def make_batched_env(env_id: str, count: int, seed: int = 0, **settings: Any) -> BatchedEnv:
    """Create a batched TorchRL environment. See `BatchedEnv` for its observation keys.

    Args:
        env_id: A Gymnasium id, or `module:Id` to import a module first.
        count: The number of parallel environments.
        seed: The seed from which each environment's seed is derived.
        **settings: Settings of the `env` group, such as `workers` and `kwargs`.
    """
    env_settings = EnvSettings.parse({"id": env_id, **settings})
    falls_back_to_render = env_settings.watch == "auto" and get_env_info(env_settings).reward_frame_key == RENDERED
    if falls_back_to_render and (error := find_render_error(env_settings)):
        warnings.warn(f"The observation has no {RENDERED!r} key: {error}.", stacklevel=2)
        return BatchedEnv(env_settings, count, seed, image_inputs={})
    return BatchedEnv(env_settings, count, seed)


def limit_torch_threads(env: EnvBase) -> AbstractContextManager[None]:
    """Limit torch to one thread if `env` has worker processes, whose cores torch's idle threads would busy-wait on."""
    return use_torch_threads(1) if getattr(env, "process_count", 1) > 1 else nullcontext()


def _create_observation_spec(example: np.ndarray) -> TensorSpec:
    return Bounded(0, 255, example.shape, dtype=torch.uint8) if example.dtype == np.uint8 else Unbounded(example.shape)


def _create_action_spec(space: gym.Space, env_count: int) -> TensorSpec:
    if isinstance(space, gym.spaces.Discrete):
        return Categorical(int(space.n), (env_count,))
    assert isinstance(space, gym.spaces.Box)
    return Bounded(-1.0, 1.0, (env_count, space.low.size))
