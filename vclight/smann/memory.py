"""The SMANN's external memory. Each slot holds the embedding of one window of one clip, with its fear and hope."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

EMPTY_INDEX = -1
_MASK_LOGIT = -1e4


def compute_read_weights(queries: Tensor, keys: Tensor, temperature: float, log_prior: Tensor | float = 0.0) -> Tensor:
    """Eq. 4: softmax of cosine / `temperature` + `log_prior`. `queries` [..., M], `keys` [N, M] -> [..., N]."""
    cosine = F.normalize(queries, dim=-1) @ F.normalize(keys, dim=-1).T
    return (cosine / temperature + log_prior).softmax(-1)


class Memory(nn.Module):
    """A content-addressed memory that replaces its least recently used slots.

    Args:
        slot_count: The initial number of slots, N. Loading a state dict changes it to the stored number.
        width: The size of a key, M.
        read_heads: The number of queries per embedding.
        temperature: The softmax temperature of a read.

    Attributes:
        keys: Window embeddings, [N, M].
        values: Fear and hope from Eq. 3, not scaled by trust, [N, 2].
        trust: The trust of each slot's clip, or 0 if the slot is empty, [N].
        clip: The index of each slot's clip, [N].
        step: The index, in its clip, of the last frame of each slot's window, [N].
        usage: A decaying sum of each slot's reads and writes, [N].
    """

    keys: Tensor
    values: Tensor
    trust: Tensor
    clip: Tensor
    step: Tensor
    usage: Tensor

    def __init__(self, slot_count: int, width: int, read_heads: int, temperature: float) -> None:
        super().__init__()
        self.temperature = temperature
        # The first head's query is the embedding itself, as in Eq. 4. The other heads use learned projections of it.
        self.query_projections = nn.Parameter(torch.eye(width) + torch.randn(read_heads - 1, width, width) / width**0.5)
        self.clear(slot_count)
        self.register_load_state_dict_pre_hook(_resize_buffers)

    def clear(self, slot_count: int) -> None:
        """Replace the contents with `slot_count` empty slots."""
        template = self.query_projections.detach()
        self.register_buffer("keys", template.new_zeros(slot_count, template.shape[-1]))
        self.register_buffer("values", template.new_zeros(slot_count, 2))
        for name in ("trust", "usage"):
            self.register_buffer(name, template.new_zeros(slot_count))
        for name in ("clip", "step"):
            self.register_buffer(name, template.new_full((slot_count,), EMPTY_INDEX, dtype=torch.long))

    def address(self, embedding: Tensor, masked_clip_index: Tensor | None = None) -> Tensor:
        """Compute read weights, with trust as the prior. `embedding` [B, M] -> [B, heads, N].

        `masked_clip_index`, [B], is a clip whose slots each query may not read.
        """
        queries = embedding[:, None]
        if len(self.query_projections):
            queries = torch.cat([queries, torch.einsum("bm,hmn->bhn", embedding, self.query_projections)], 1)
        log_prior = self.trust.log().clamp(min=2 * _MASK_LOGIT)
        if masked_clip_index is not None:
            log_prior = (log_prior + _MASK_LOGIT * (self.clip == masked_clip_index[:, None]))[:, None]
        return compute_read_weights(queries, self.keys, self.temperature, log_prior)

    def read(self, weights: Tensor) -> Tensor:
        """Concatenate each head's weighted mean of the keys. `weights` [B, heads, N] -> [B, heads * M]."""
        return (weights @ self.keys).flatten(1)

    def read_values(self, weights: Tensor) -> Tensor:
        """Compute fear and hope as weighted means of the values. `weights` [B, heads, N] -> [B, 2].

        Relative trust is already in `weights`, and the maximum trust scales the result. With equal trust, that is
        Eq. 3. Scaling each value by its own trust would make a low-trust death act as an example of safety.
        """
        return self.trust.max() * (weights.mean(1) @ self.values)

    def write(
        self,
        keys: Tensor,
        values: Tensor,
        clip: Tensor,
        trust: Tensor | float = 1.0,
        step: Tensor | int = EMPTY_INDEX,
    ) -> None:
        """Overwrite the K least recently used slots. Gradients flow back through `keys`.

        `keys` is [K, M] and `values` is [K, 2]. `clip`, `trust` and `step` are [K], as in the attributes.
        """
        indices = self.usage.argsort(stable=True)[: len(keys)]
        self.keys = self.keys.detach().index_copy(0, indices, keys.to(self.keys.dtype))
        self.values = self.values.index_copy(0, indices, values)
        self.clip = self.clip.index_copy(0, indices, clip)
        self.trust[indices] = trust
        self.step[indices] = step
        self.usage[indices] += 1

    def update_usage(self, weights: Tensor, decay: float) -> None:
        """End a training step: detach the keys, add the read `weights` [B, heads, N] to `usage`, and apply `decay`."""
        self.keys = self.keys.detach()
        self.usage = decay * (self.usage + weights.detach().mean((0, 1)))


def _resize_buffers(memory: Memory, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """Give `memory` the slot count of the `state` that is about to be loaded."""
    memory.clear(len(state[f"{prefix}keys"]))
