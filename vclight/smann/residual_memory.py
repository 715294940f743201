"""Residual memory: slots added after a fit, each of which corrects fear and hope in states similar to its key."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vclight.conditioning.td_learning import compute_weight_update
from vclight.smann.encoder import REGION_GRID_SIZE, FrameEncoder, pool_regions
from vclight.smann.memory import EMPTY_INDEX
from vclight.smann.settings import ModelSettings

MAX_RESIDUAL_SLOTS = 2048


def compute_color_features(frames: Tensor, encoder: FrameEncoder, bandwidth: float) -> Tensor:
    """Return the standardized mean color of each region, in units of `bandwidth`. [N, H, W, C] -> [N, 25 * C].

    The embedding cannot replace these features: a fit maps all bad endings to similar embeddings, mislabeled ones too.
    """
    mean, gain = pool_regions(torch.stack([encoder.mean_frame, encoder.gain]))
    features = ((pool_regions(frames.float()) - mean) * gain).permute(0, 3, 1, 2).flatten(1)
    return features / (bandwidth * features.shape[1] ** 0.5)


class ResidualMemory(nn.Module):
    """Kernel regression on the errors of the fitted memory.

    Args:
        settings: Supplies `width` and the `residual_*` settings.
        channel_count: Channels of a preprocessed frame.

    Attributes:
        keys: Color features and embedding of each slot, [N, D].
        values: What each slot adds to fear and hope, [N, 2].
        clip: Index of the added demonstration behind each slot, or EMPTY_INDEX for the agent's experience, [N].
    """

    keys: Tensor
    values: Tensor
    clip: Tensor

    def __init__(self, settings: ModelSettings, channel_count: int) -> None:
        super().__init__()
        self._settings = settings
        self.register_buffer("keys", torch.zeros(0, channel_count * REGION_GRID_SIZE**2 + settings.width))
        self.register_buffer("values", torch.zeros(0, 2))
        self.register_buffer("clip", torch.zeros(0, dtype=torch.long))
        self.register_load_state_dict_pre_hook(_resize_buffers)

    def build_keys(self, color_features: Tensor, embedding: Tensor) -> Tensor:
        """Concatenate `color_features` [B, 25 * C] and the normalized `embedding` [B, width] -> [B, D]."""
        bandwidth = self._settings.residual_embedding_bandwidth
        return torch.cat([color_features, F.normalize(embedding, dim=-1) / bandwidth], -1)

    def compute_similarity(self, queries: Tensor, keys: Tensor) -> Tensor:
        """Return a Gaussian kernel in [0, 1]. `queries` [A, D], `keys` [B, D] -> [A, B].

        Each feature is weighted by its salience in the key. A conditioned cue therefore still matches when a new cue
        appears beside it, which produces blocking.
        """
        salience = keys.square()
        min_weight = self._settings.residual_min_feature_weight
        weights = (salience / (salience.mean(1, keepdim=True) + 1e-6)).clamp(min_weight, 1.0)
        squared_distance = queries.square() @ weights.T - 2 * queries @ (weights * keys).T + (weights * salience).sum(1)
        return squared_distance.clamp(0, 30).neg().exp()

    def compute_residuals(self, queries: Tensor) -> Tensor:
        """Return the corrections of fear and hope. `queries` [B, D] -> [B, 2]."""
        return self.compute_similarity(queries, self.keys) @ self.values

    def update_values(self, queries: Tensor, td_errors: np.ndarray, learning_rate: float) -> None:
        """Move the predictions at `queries` [T, D] by `learning_rate * td_errors` [T, 2].

        A query that duplicates neither a slot nor a later query first gets a slot, up to MAX_RESIDUAL_SLOTS.
        """
        threshold = self._settings.residual_duplicate_similarity
        slot_similarity = self.compute_similarity(queries, self.keys)
        later_similarity = self.compute_similarity(queries, queries).triu(1)
        is_new = torch.cat([slot_similarity, later_similarity], 1).amax(1) <= threshold
        new_keys = queries[is_new][: max(MAX_RESIDUAL_SLOTS - len(self.keys), 0)]
        self._append_slots(new_keys, new_keys.new_zeros(len(new_keys), 2), EMPTY_INDEX)
        activations = self.compute_similarity(queries, self.keys).cpu().numpy()
        # Without this normalization, queries that activate the same slots would each apply the full correction.
        overlap = (activations @ activations.sum(0)).clip(min=threshold**2)
        update = compute_weight_update(activations, td_errors / overlap[:, None], learning_rate)
        self.values += self.values.new_tensor(update)

    def add_clip_slots(self, keys: Tensor, errors: Tensor, clip_index: int) -> None:
        """Add slots at `keys` [T, D] for the clip `clip_index`, fitted to `errors` [T, 2] by ridge regression."""
        ridge = self._settings.residual_ridge * torch.eye(len(keys), device=keys.device)
        self._append_slots(keys, torch.linalg.solve(self.compute_similarity(keys, keys) + ridge, errors), clip_index)

    def _append_slots(self, keys: Tensor, values: Tensor, clip_index: int) -> None:
        self.keys = torch.cat([self.keys, keys])
        self.values = torch.cat([self.values, values])
        self.clip = F.pad(self.clip, (0, len(keys)), value=clip_index)


def _resize_buffers(memory: ResidualMemory, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """Give `memory` the slot count of the `state` that is about to be loaded."""
    for name in ("keys", "values", "clip"):
        setattr(memory, name, state[prefix + name].to(memory.keys.device, copy=True))
