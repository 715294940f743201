"""The immutable form of a fitted SMANN, and loading it from a checkpoint."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from vclight.smann.backbone import recover_backbone_spec
from vclight.smann.encoder import Encoder
from vclight.smann.fitted import CLIP_NAMES_FILENAME, SMANN_FORMAT, FittedSMANN
from vclight.smann.network import SMANNNetwork
from vclight.smann.settings import ModelSettings
from vclight.utils.components import validate_import_allowed


@dataclass(frozen=True, eq=False, repr=False)
class FrozenSMANN(FittedSMANN):
    """A fitted SMANN that is never modified, so it can be shared. `MutableSMANN` makes an editable copy.

    It takes ownership of `network`. See `FittedSMANN` for the attributes.
    """

    network: SMANNNetwork
    names: list[str]
    seconds_per_step: float | None
    hope_skill: float | None = None

    def __post_init__(self) -> None:
        self.network.eval().requires_grad_(False)


def get_stored_names(checkpoint: Mapping[str, Any]) -> list[str]:
    """Return the clip names in `checkpoint`, or numbered ones. Only Lightning checkpoints of release 0.1.0 have any."""
    clip_count = int(checkpoint["network"]["memory.clip"].max()) + 1
    return checkpoint.get("names") or [f"clip {index}" for index in range(clip_count)]


def load_smann(
    path: str | Path, device: str | torch.device = "cpu", *, allow: str | None = None, encoder: Encoder | None = None
) -> FrozenSMANN:
    """Load a fitted SMANN.

    Args:
        path: A run directory, its `smann.pt`, or a checkpoint that a Lightning Trainer saved.
        device: The device to load onto.
        allow: Comma-separated modules, or `module:Class` names, that the checkpoint may import for a custom encoder.
        encoder: A new instance of the custom encoder to load the weights into, instead of `allow`.
    """
    with SMANN_FORMAT.open(path) as checkpoint, torch.random.fork_rng(devices=[]):
        settings = ModelSettings.parse(checkpoint["settings"])
        if encoder is None:
            validate_import_allowed(settings.encoder, allow, path)
        backbone_spec = checkpoint.get("backbone")
        if settings.siamese and settings.pretrained and not backbone_spec:
            backbone_spec = recover_backbone_spec(settings.pretrained, allow, path)
        network = SMANNNetwork(settings, encoder, backbone_spec)
        network.load_state_dict(checkpoint["network"])
        names_path = SMANN_FORMAT.find_file(path).with_name(CLIP_NAMES_FILENAME)
        if names_path.exists() and "pytorch-lightning_version" not in checkpoint:
            names = json.loads(names_path.read_bytes())["names"]
        else:
            names = get_stored_names(checkpoint)
        seconds_per_step = checkpoint["seconds_per_step"]
        hope_skill = checkpoint["hope_skill"]
    # Outside the `with` block, which would report a device error as a corrupt file.
    return FrozenSMANN(network.to(device), names, seconds_per_step, hope_skill)
