"""A Hugging Face backbone: loading it by name, and rebuilding it offline from a checkpoint's description."""

import json
import warnings
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
from torch import nn

from vclight.utils.errors import VclightError, get_first_line, import_optional

_IMAGENET_MEAN = [123.675, 116.28, 103.53]
_IMAGENET_STD = [58.395, 57.12, 57.375]


class BackboneSpec(TypedDict):
    """Everything about a backbone except its weights. It contains no local path."""

    name: str
    """The model hub id, or the model type of a local backbone."""
    config: str
    """The `transformers` configuration, as JSON."""
    mean: list[float]
    std: list[float]
    """The input normalization of each RGB channel, on a scale of 0 to 255."""


def load_backbone(name: str) -> tuple[nn.Module, BackboneSpec]:
    """Load the float32 backbone with the model hub id, or in the directory, `name`."""
    transformers = _import_transformers()
    try:
        # AutoBackbone would query the hub about the name even when it is a directory.
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        model = transformers.MODEL_FOR_BACKBONE_MAPPING[type(config)].from_pretrained(name, use_safetensors=True)
        return model.float(), _create_spec(name, model.config, *_read_normalization(name))
    except (OSError, ValueError, KeyError) as error:
        raise VclightError(
            f"model.pretrained, {name}, cannot be loaded: {get_first_line(error)}. "
            "Give a Hugging Face backbone with safetensors weights, such as facebook/dinov2-small, or its directory."
        ) from error


def build_backbone(spec: BackboneSpec) -> nn.Module:
    """Create the backbone of `spec` with random weights, without network or file access."""
    transformers = _import_transformers()
    config = transformers.AutoConfig.for_model(**json.loads(spec["config"], object_hook=_drop_remote_options))
    if config.model_type == "timm_backbone":  # Its constructor downloads the model that the configuration names.
        raise VclightError("A timm backbone cannot be opened offline. Fit again with a transformers backbone.")
    return transformers.MODEL_FOR_BACKBONE_MAPPING[type(config)](config).float()


def recover_backbone_spec(name: str, allow: str | None, source: str | Path) -> BackboneSpec:
    """Rebuild the spec for a checkpoint of release 0.1.0, which used ImageNet's normalization.

    Args:
        name: The stored hub id or directory of the backbone.
        allow: Comma-separated names. The hub is contacted only if `name` is among them.
        source: The checkpoint, for the error message.
    """
    transformers = _import_transformers()
    try:
        location = name
        if not Path(name).is_dir() and name not in map(str.strip, (allow or "").split(",")):
            # The hub client opens a connection even with local_files_only=True, so the cache is read directly.
            location = import_optional("huggingface_hub", extra="pretrained").try_to_load_from_cache(
                name, "config.json"
            )
        if not isinstance(location, str):
            raise FileNotFoundError(name)
        config = transformers.AutoConfig.from_pretrained(location, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise VclightError(
            f"{source} was saved by vclight 0.1.0 and needs the config.json of its backbone {name!r}, which is not on "
            f"this machine. Restore that directory, or add --allow={name} (allow=... in Python) to download the file."
        ) from error
    return _create_spec(name, config, _IMAGENET_MEAN, _IMAGENET_STD)


def _read_normalization(name: str) -> tuple[list[float], list[float]]:
    try:
        processor = _import_transformers().AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
    except OSError:
        warnings.warn(f"{name} has no preprocessor_config.json, so ImageNet's normalization is used.", stacklevel=1)
        return _IMAGENET_MEAN, _IMAGENET_STD
    scale = processor.rescale_factor if processor.do_rescale else 1.0
    mean, std = (processor.image_mean, processor.image_std) if processor.do_normalize else (0.0, 1.0)
    return (np.broadcast_to(mean, 3) / scale).tolist(), (np.broadcast_to(std, 3) / scale).tolist()


def _create_spec(name: str, config: Any, mean: list[float], std: list[float]) -> BackboneSpec:
    values = json.loads(config.to_json_string(use_diff=False), object_hook=_drop_remote_options)
    public_name = config.model_type if Path(name).is_dir() else name
    return BackboneSpec(name=public_name, config=json.dumps(values), mean=mean, std=std)


def _drop_remote_options(values: dict[str, Any]) -> dict[str, Any]:
    """`_name_or_path` is a local path, and `attn_implementation` can name a kernel to download and run."""
    return {key: value for key, value in values.items() if not (key.startswith("_") or key.endswith("_implementation"))}


def _import_transformers() -> Any:
    transformers = import_optional("transformers", extra="pretrained")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers
