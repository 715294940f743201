"""Adding a demonstration to a fitted SMANN, or removing one, without refitting. The original is not modified."""

import torch
from torch import nn

from vclight.demos.demonstration import Demonstration
from vclight.demos.windows import NEUTRAL, PreprocessedClip, WindowDataset
from vclight.frames.resampling import validate_step_duration
from vclight.smann.frozen import FrozenSMANN
from vclight.smann.memory_population import select_memory_windows
from vclight.smann.mutable import MutableSMANN
from vclight.smann.network import create_window_config
from vclight.utils.errors import VclightError, format_suggestion


def with_demonstration(smann: FrozenSMANN, demonstration: Demonstration) -> FrozenSMANN:
    """Return a copy of `smann` with `demonstration` in its memory. The encoder is not retrained."""
    if demonstration.name in smann.names:
        raise VclightError(
            f"The SMANN already has a clip named {demonstration.name}. Remove that first, or use another name."
        )
    validate_step_duration(demonstration.seconds_per_step, demonstration.name, smann.seconds_per_step, "the SMANN")
    edited = MutableSMANN(smann)
    edited.names.append(demonstration.name)
    network = edited.network
    clip_index = len(smann.names)

    config = create_window_config(smann.settings)
    initial_hope = float(smann.score(demonstration.frames[:1]).hope)
    windows = WindowDataset([PreprocessedClip.from_demonstration(demonstration, config)], config, initial_hope)
    indices = select_memory_windows(windows, smann.settings.added_clip_slots).unique()
    values = windows.values[indices].to(smann.device)
    features = edited.encode(windows.get_batch(indices).frames)

    new_slots = {
        "keys": edited.evaluate_windows(features).embedding,
        "values": values,
        "trust": windows.trust[indices],
        "clip": torch.full_like(indices, clip_index),
        "step": windows.step_index[indices],
        "usage": torch.ones(len(indices)),
    }
    for name, buffer in list(network.memory.named_buffers()):
        setattr(network.memory, name, torch.cat([buffer, new_slots[name].to(buffer)]))
    network.peak_values.copy_(network.peak_values.maximum(values.amax(0)))
    label = int(windows.clip_label[0])
    if label != NEUTRAL and not network.class_values[label]:
        network.class_values[label] = demonstration.trust * demonstration.value

    # The encoder was not trained to separate this clip, so other slots would dominate the read of its few slots.
    output = edited.evaluate_windows(features)
    errors = demonstration.trust * (values - torch.stack(output.scores[:2], 1))
    network.residual_memory.add_clip_slots(output.residual_keys, errors, clip_index)
    return edited.freeze()


def without_demonstration(smann: FrozenSMANN, name: str) -> FrozenSMANN:
    """Return a copy of `smann` without the memory slots of the clip `name`. The encoder keeps what it learned."""
    if name not in smann.names:
        raise VclightError(f"The SMANN has no clip named {name}.{format_suggestion(name, smann.names)}")
    if len(smann.names) == 1:
        raise VclightError(f"{name} is the SMANN's only clip. Add another clip first.")
    edited = MutableSMANN(smann)
    clip_index = smann.names.index(name)
    del edited.names[clip_index]
    for memory in (edited.network.memory, edited.network.residual_memory):
        _remove_clip_slots(memory, clip_index)
    return edited.freeze()


def _remove_clip_slots(memory: nn.Module, clip_index: int) -> None:
    """Delete the slots of `clip_index` from every buffer of `memory`, and renumber the later clips."""
    is_kept = memory.get_buffer("clip") != clip_index
    for name, buffer in list(memory.named_buffers()):
        setattr(memory, name, buffer[is_kept])
    clip_indices = memory.get_buffer("clip")
    clip_indices[clip_indices > clip_index] -= 1
