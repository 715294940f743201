"""A batch of environments, stepped by this process and a few worker processes."""

import multiprocessing
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from vclight.envs.factory import get_registered_spec, make_dict_observation_env, wrap_env_errors
from vclight.envs.observations import PIXELS, ObservationLayout, create_frame_size_error
from vclight.envs.registry import KNOWN_ENVS
from vclight.envs.settings import EnvSettings
from vclight.envs.watchdog import StallMonitor, exit_with_parent
from vclight.utils.cpu import count_cores
from vclight.utils.errors import VclightError, get_first_line

ArrayBatch = dict[str, np.ndarray]
"""Arrays with a row per environment: the observations and, after a step, reward, terminated, truncated and success."""

_CLOSE_TIMEOUT_SECONDS = 5


def _collate(items: Sequence[dict[str, Any]], join: Callable[..., np.ndarray] = np.stack) -> ArrayBatch:
    try:
        return {key: join([item[key] for item in items]) for key in items[0]}
    except ValueError:
        raise create_frame_size_error(np.shape(value) for item in items for value in item.values()) from None


class _SerialEnvs:
    """The environments of one process, stepped in a loop. There is no auto-reset, so terminal frames are returned."""

    def __init__(self, settings: EnvSettings, layout: ObservationLayout, render: bool, env_count: int) -> None:
        self._envs = [make_dict_observation_env(settings, layout, render) for _ in range(env_count)]

    def reset(self, mask: np.ndarray, seeds: np.ndarray) -> ArrayBatch:
        return _collate([self._envs[index].reset(seed=seeds[index])[0] for index in np.flatnonzero(mask)])

    def step(self, actions: np.ndarray) -> ArrayBatch:
        results = []
        for env, action in zip(self._envs, actions, strict=True):
            observations, reward, terminated, truncated, info = env.step(action)
            flags = {"terminated": bool(terminated), "truncated": bool(truncated), "success": info["is_success"]}
            results.append({**observations, "reward": float(reward), **flags})
        return _collate(results)

    def close(self) -> None:
        for env in self._envs:
            env.close()


class _VectorizedEnvs:
    """The interface of `_SerialEnvs`, plus snapshots, for a built-in environment that steps a whole batch at once."""

    def __init__(self, settings: EnvSettings, env_count: int) -> None:
        with wrap_env_errors(settings):
            self._vector_env: Any = gym.make_vec(
                settings.id, env_count, autoreset_mode=AutoresetMode.DISABLED, **settings.kwargs
            )

    def reset(self, mask: np.ndarray, seeds: np.ndarray) -> ArrayBatch:
        return {PIXELS: self._vector_env.reset(seed=seeds.tolist(), options={"reset_mask": mask})[0][mask]}

    def step(self, actions: np.ndarray) -> ArrayBatch:
        *arrays, info = self._vector_env.step(actions)
        keys = (PIXELS, "reward", "terminated", "truncated")
        return dict(zip(keys, arrays, strict=True), success=info["is_success"])

    def get_state(self) -> dict[str, Any]:
        return self._vector_env.get_state()

    def set_state(self, snapshot: dict[str, Any]) -> ArrayBatch:
        return {PIXELS: self._vector_env.set_state(snapshot)}

    def close(self) -> None:
        self._vector_env.close()


class _Worker:
    """A process that runs `_SerialEnvs(settings, *env_arguments)`, and the connection to it."""

    def __init__(self, settings: EnvSettings, *env_arguments: Any) -> None:
        # Forking a process that holds OpenGL or OpenMP threads can deadlock the child.
        context = multiprocessing.get_context("spawn")
        self.connection, child_connection = context.Pipe()
        pickled_spec = cloudpickle.dumps(None if settings.id in KNOWN_ENVS else get_registered_spec(settings))
        arguments = (child_connection, pickled_spec, settings, *env_arguments)
        self.process = context.Process(target=_run_worker, args=arguments, daemon=True)
        self.process.start()
        self._timeout = settings.timeout
        child_connection.close()

    def receive_result(self) -> ArrayBatch:
        if not self.connection.poll(self._timeout):
            self.process.kill()
            raise VclightError(
                f"A worker's environments did not return within env.timeout={self._timeout:g} s. "
                "Raise --env.timeout if they are slow, or use --env.workers=1 to debug them."
            )
        result = self.connection.recv()
        if isinstance(result, VclightError):
            raise result
        if isinstance(result, str):
            raise VclightError(f"An environment failed: {result}. Use --env.workers=1 to see the traceback.")
        return result


def _run_worker(connection: Connection, pickled_spec: bytes, *env_arguments: Any) -> None:
    """Answer `(method name, arguments)` requests until `connection` closes. An error is sent as the last answer."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C.
    exit_with_parent()
    try:
        if spec := cloudpickle.loads(pickled_spec):
            gym.registry[spec.id] = spec
        with closing(_SerialEnvs(*env_arguments)) as envs:
            while True:
                method_name, arguments = connection.recv()
                connection.send(getattr(envs, method_name)(*arguments))
    except EOFError, ConnectionError:
        return
    except Exception as error:
        description = f"{type(error).__name__}: {get_first_line(error)}"
        with suppress(OSError):
            connection.send(error if type(error) is VclightError else description)


class EnvWorkerPool:
    """Splits a batch of environments into shards. This process steps shard 0 while the workers step the others.

    Args:
        settings: The `env` settings.
        layout: How to split an observation into `pixels` and `vector`.
        render: Whether to add the frame from `render()` as `rendered`.
        env_count: The batch size B.

    Attributes:
        process_count: The number of shards.
        resumable_envs: The environments, if they have `get_state` and `set_state`; otherwise None.
    """

    def __init__(self, settings: EnvSettings, layout: ObservationLayout, render: bool, env_count: int) -> None:
        has_vector_env = settings.id in KNOWN_ENVS and KNOWN_ENVS[settings.id].vector_entry_point
        is_vectorized = has_vector_env and not (settings.success or settings.max_episode_steps or render)
        self.process_count = 1 if is_vectorized else min(env_count, settings.workers or count_cores())
        self._shards = np.array_split(np.arange(env_count), self.process_count)
        self._workers = [_Worker(settings, layout, render, len(indices)) for indices in self._shards[1:]]
        self.resumable_envs = _VectorizedEnvs(settings, env_count) if is_vectorized else None
        self._local_envs = self.resumable_envs or _SerialEnvs(settings, layout, render, len(self._shards[0]))
        self._stall_monitor = StallMonitor(settings.timeout)

    def reset(self, mask: np.ndarray, seeds: np.ndarray) -> ArrayBatch:
        """Reset the environments in `mask`, bool [B], and return only their observations.

        `seeds` is an object array, [B]. None continues an environment's random generator.
        """
        shards = [(shard, indices) for shard, indices in enumerate(self._shards) if mask[indices].any()]
        return self._call_shards("reset", {shard: (mask[indices], seeds[indices]) for shard, indices in shards})

    def step(self, actions: np.ndarray) -> ArrayBatch:
        """Step every environment with `actions`, [B, ...] in the environment's action space."""
        return self._call_shards("step", {shard: (actions[indices],) for shard, indices in enumerate(self._shards)})

    def close(self) -> None:
        """Close every environment. A worker that has not exited after _CLOSE_TIMEOUT_SECONDS is killed."""
        for worker in self._workers:
            worker.connection.close()
        deadline = time.monotonic() + _CLOSE_TIMEOUT_SECONDS
        for worker in self._workers:
            worker.process.join(max(deadline - time.monotonic(), 0))
            worker.process.kill()
        self._local_envs.close()

    def _call_shards(self, method_name: str, arguments_by_shard: dict[int, tuple[Any, ...]]) -> ArrayBatch:
        local_arguments = arguments_by_shard.pop(0, None)
        try:
            for shard, arguments in arguments_by_shard.items():
                self._workers[shard - 1].connection.send((method_name, arguments))
            with self._stall_monitor:
                results = [getattr(self._local_envs, method_name)(*local_arguments)] if local_arguments else []
            results += [self._workers[shard - 1].receive_result() for shard in arguments_by_shard]
        except EOFError, ConnectionError:
            raise VclightError("An environment's worker process died. Use --env.workers=1 to see why.") from None
        return results[0] if len(results) == 1 else _collate(results, np.concatenate)
