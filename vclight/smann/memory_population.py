"""Rewriting the memory for inference, after the encoder has been trained."""

import torch
from torch import Tensor

from vclight.demos.windows import WindowDataset
from vclight.smann.network import SMANNNetwork

_EMBEDDING_CHUNK_SIZE = 512


def select_memory_windows(windows: WindowDataset, slot_count: int) -> Tensor:
    """Return `slot_count` sorted indices into `windows`, or two per clip if that is more.

    They are the last window of each clip, and a systematic sample in proportion to `windows.sampling_weights`.
    """
    clip_count = len(windows.clips)
    sample_count = max(slot_count, 2 * clip_count) - clip_count
    last_indices = torch.bincount(windows.clip_index).cumsum(0) - 1
    cumulative_weights = windows.sampling_weights.double().cumsum(0)
    quantiles = (torch.arange(sample_count) + 0.5) / sample_count
    sampled_indices = torch.searchsorted(cumulative_weights, quantiles * cumulative_weights[-1])
    return torch.cat([last_indices, sampled_indices]).sort().values


@torch.no_grad()
def populate_memory(network: SMANNNetwork, windows: WindowDataset) -> None:
    """Replace the memory of `network` with a selection of unaugmented `windows`, embedded by the current weights."""
    device = network.class_values.device
    indices = select_memory_windows(windows, network.settings.slots)
    keys = [
        network.embed(network.encode(batch.frames.to(device)), batch.masked_clip_index.to(device))
        for batch in map(windows.get_batch, indices.split(_EMBEDDING_CHUNK_SIZE))
    ]
    network.memory.clear(len(indices))
    columns = (windows.values, windows.clip_index, windows.trust, windows.step_index)
    network.memory.write(torch.cat(keys), *(column[indices].to(device) for column in columns))
