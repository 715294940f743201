"""Behavior cloning from clips without actions. An inverse model, fitted on the agent's own steps, infers them."""

from collections.abc import Sequence
from typing import Any, Protocol

import torch
from tensordict import TensorDict, TensorDictBase
from torch import Tensor
from torch.nn import functional as F

from vclight.demos.demonstration import Demonstration
from vclight.envs.observations import PIXELS, ObservationLayout
from vclight.frames.preprocessing import FramePreprocessor
from vclight.runs.resume_checkpoint import Resumable
from vclight.smann.padding import compute_window_indices

_MAX_AGENT_STEPS = 1024
_BAD_CLIP_STEPS = 6
_GOOD_BATCH_SIZE = 96
_BAD_BATCH_SIZE = 32
_INITIAL_GRADIENT_STEP_COUNT = 600
_RELABEL_GRADIENT_STEP_COUNT = 100
_MAX_SHIFT = 2
_LOGIT_TEMPERATURE = 1.5


class ImagePolicy(Protocol):
    """The members of the agent's `ActorCritic` that behavior cloning uses."""

    actor: Any
    layout: ObservationLayout
    preprocessor: FramePreprocessor

    @property
    def device(self) -> torch.device: ...

    def get_newest_frames(self, pixels: Tensor, /) -> Tensor: ...

    def extract_features(self, observations: TensorDictBase, /) -> Tensor: ...


def compute_motion_features(before: Tensor, after: Tensor) -> Tensor:
    """Return the centered log error of each vertical and horizontal shift. uint8 [N, H, W, C] twice -> [N, shifts]."""
    before = before.float()
    after = after.float()
    max_shift = before.shape[1] // 4
    mismatch = [
        (before - after.roll(shift, axis)).narrow(axis, max_shift, 2 * max_shift).abs().mean((1, 2, 3))
        for axis in (1, 2)
        for shift in range(-max_shift, max_shift + 1)
    ]
    logarithm = torch.stack(mismatch, 1).add(1).log()
    return logarithm - logarithm.mean(1, keepdim=True)


def infer_actions(agent_motion: Tensor, agent_actions: Tensor, motion: Tensor, action_count: int) -> Tensor:
    """Fit a ridge regression from `agent_motion` to `agent_actions`, and predict an action for each row of `motion`."""
    agent_motion, motion = (F.pad(part, (0, 1), value=1.0) for part in (agent_motion, motion))
    gram = agent_motion.T @ agent_motion + torch.eye(agent_motion.shape[1], device=motion.device)
    weights = torch.linalg.solve(gram, agent_motion.T @ F.one_hot(agent_actions, action_count).float())
    return (motion @ weights).argmax(1)


class BehaviorCloning(Resumable):
    """The imitation stage of the training loop. It labels the clips and defines a loss, which PPO's optimizer lowers.

    Args:
        network: The policy.
        demonstrations: The clips. Safe clips and those with zero trust are ignored.
        loss_weight: The initial weight of `compute_loss`. The attribute may be changed between rollouts.
    """

    state_attributes = ("_agent_motion", "_agent_actions", "_inferred_actions", "_inference_sample_count")

    def __init__(self, network: ImagePolicy, demonstrations: Sequence[Demonstration], loss_weight: float) -> None:
        self.loss_weight = loss_weight
        self._network = network
        clips = [clip for clip in demonstrations if clip.value and clip.trust]
        parts = [self._preprocess_clip(clip) for clip in clips]
        frames = torch.cat([part[:-1] for part in parts])
        self._motion = self._compute_motion(frames, torch.cat([part[1:] for part in parts]))
        padded_frames = F.pad(frames.permute(0, 3, 1, 2), [_MAX_SHIFT] * 4, mode="replicate")
        self._padded_frames = padded_frames.permute(0, 2, 3, 1).to(network.device)
        weights = [
            torch.full((len(part) - 1,), clip.trust * clip.value) for part, clip in zip(parts, clips, strict=True)
        ]
        self._weights = torch.cat(weights)
        self._agent_motion = self._motion[:0]
        self._agent_actions = torch.zeros(0, dtype=torch.long)
        self._inferred_actions = self._agent_actions
        self._inference_sample_count = 0

    def _preprocess_clip(self, clip: Demonstration) -> Tensor:
        """The policy's `pixels` input at each imitated step. The first frame pads the first frame stacks."""
        steps = torch.arange(len(clip.frames))[0 if clip.value > 0 else -_BAD_CLIP_STEPS - 1 :]
        stack_indices = compute_window_indices(steps, self._network.layout.frame_count)
        return self._network.preprocessor.preprocess_stack(clip.frames[stack_indices.numpy()])

    def _compute_motion(self, pixels: Tensor, next_pixels: Tensor) -> Tensor:
        return compute_motion_features(*map(self._network.get_newest_frames, (pixels, next_pixels)))

    def update_labels(self, rollout: TensorDictBase) -> int:
        """Add `rollout`, [B, T], to the agent's steps, and infer the clips' actions whenever those have doubled.

        Returns:
            The number of gradient steps now due on `compute_loss` alone.
        """
        if len(self._agent_actions) >= _MAX_AGENT_STEPS:
            return 0
        motion = self._compute_motion(rollout[PIXELS].flatten(0, 1), rollout["next", PIXELS].flatten(0, 1))
        self._agent_motion = torch.cat([self._agent_motion, motion.cpu()])
        self._agent_actions = torch.cat([self._agent_actions, rollout["action"].flatten().cpu()])
        if len(self._agent_actions) < 2 * self._inference_sample_count:
            return 0
        action_count = self._network.actor.head.out_features
        self._inferred_actions = infer_actions(self._agent_motion, self._agent_actions, self._motion, action_count)
        is_first = not self._inference_sample_count
        self._inference_sample_count = len(self._agent_actions)
        return _INITIAL_GRADIENT_STEP_COUNT if is_first else _RELABEL_GRADIENT_STEP_COUNT

    def compute_loss(self) -> Tensor:
        """Return the weighted loss on a random batch: toward the good clips' actions, away from the bad ones' last."""
        draws = ((self._weights.relu(), _GOOD_BATCH_SIZE), ((-self._weights).relu(), _BAD_BATCH_SIZE))
        rows = torch.cat([weights.multinomial(count, replacement=True) for weights, count in draws if weights.any()])
        size = self._network.preprocessor.size
        down, right = torch.randint(2 * _MAX_SHIFT + 1, (2,)).tolist()
        frames = self._padded_frames[rows, down : down + size, right : right + size]
        logits = self._network.actor.head(self._network.extract_features(TensorDict({PIXELS: frames}, [len(rows)])))
        # Fitting softened logits makes the policy less random than the demonstrator, whose errors it need not copy.
        probs = (logits / _LOGIT_TEMPERATURE).softmax(-1)[torch.arange(len(rows)), self._inferred_actions[rows]]
        likelihood = torch.where(self._weights[rows].to(probs) > 0, probs, 1 - probs)
        return self.loss_weight * -likelihood.clamp(min=1e-6).log().mean()
