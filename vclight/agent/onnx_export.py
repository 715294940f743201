"""Export of a policy and a SMANN as ONNX graphs, which include the preprocessing of frames of any size."""

import logging
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from vclight.agent.policy import Policy
from vclight.envs.actions import to_env_actions
from vclight.envs.observations import PIXELS
from vclight.frames.preprocessing import FramePreprocessor
from vclight.smann.fitted import FittedSMANN
from vclight.smann.padding import compute_window_indices
from vclight.utils.files import write_atomically

# The shape of the example inputs. These axes are dynamic in the exported graphs.
_EXAMPLE_BATCH_SIZE = 5
_EXAMPLE_FRAME_SHAPE = (61, 83, 3)


class _FunctionModule(nn.Module):
    """Makes `function`, which uses the parameters of `weights`, exportable."""

    def __init__(self, weights: nn.Module, function: Callable[..., tuple[Tensor, ...]]) -> None:
        super().__init__()
        self.weights = weights
        self.function = function

    def forward(self, inputs: dict[str, Tensor]) -> tuple[Tensor, ...]:
        return self.function(**inputs)


def export_smann(smann: FittedSMANN, path: Path) -> None:
    """Write `smann` to `path`. The graph maps one clip's `frames`, uint8 RGB [T, H, W, 3], to `Scores`, [T] each."""

    def score_clip(frames: Tensor) -> tuple[Tensor, ...]:
        features = smann.encode(_preprocess_frames(frames, smann.preprocessor))
        window_indices = compute_window_indices(torch.arange(frames.shape[0]), smann.settings.window)
        return tuple(smann.evaluate_windows(features[window_indices]).scores)

    examples = {"frames": torch.zeros(_EXAMPLE_BATCH_SIZE, *_EXAMPLE_FRAME_SHAPE, dtype=torch.uint8)}
    _write_graph(path, _FunctionModule(smann.network, score_clip), examples, ("fear", "hope", "nearest"))


def export_policy(policy: Policy, path: Path) -> None:
    """Write `policy` to `path`. The graph returns the most likely `action`, and for discrete ones `probabilities`.

    Its inputs are whichever the policy reads of `pixels`, `vector` and `past_actions`. `pixels` is uint8 RGB
    [N, H, W, 3], or [N, frames, H, W, 3] for a frame stack, whatever the observation's layout.
    """
    network = policy.network
    is_discrete = network.actor.is_discrete

    def select_actions(**inputs: Tensor) -> tuple[Tensor, ...]:
        if PIXELS in inputs:
            inputs[PIXELS] = _preprocess_frames(inputs[PIXELS], network.preprocessor)
        output = network.actor.head(network.body(inputs))
        actions = output.argmax(-1) if is_discrete else output
        actions = to_env_actions(actions, network.action_space, network.layout.adapter_version)
        return (actions, output.softmax(-1)) if is_discrete else (actions,)

    examples = {key: torch.zeros(_EXAMPLE_BATCH_SIZE, *shape) for key, shape in network.input_shapes.items()}
    if PIXELS in examples:
        stack_shape = (network.layout.frame_count,) if network.layout.frame_count > 1 else ()
        examples[PIXELS] = torch.zeros(_EXAMPLE_BATCH_SIZE, *stack_shape, *_EXAMPLE_FRAME_SHAPE, dtype=torch.uint8)
    output_names = ("action", "probabilities") if is_discrete else ("action",)
    _write_graph(path, _FunctionModule(network, select_actions), examples, output_names)


def _preprocess_frames(frames: Tensor, preprocessor: FramePreprocessor) -> Tensor:
    """ONNX resizes only floats, so the result can differ by one level from that of `preprocessor` on uint8."""
    if frames.ndim == 5:
        stacks = _preprocess_frames(frames.flatten(0, 1), preprocessor).unflatten(0, frames.shape[:2])
        return preprocessor.preprocess_stack(stacks)
    return preprocessor.resize_images(frames.float()).round().to(torch.uint8)


def _write_graph(path: Path, module: nn.Module, examples: Mapping[str, Tensor], output_names: Sequence[str]) -> None:
    """Export `module`, with the batch axis of every input dynamic, and the height and width of images too."""
    dynamic_shapes = {}
    for key, example in examples.items():
        axes = (0, example.ndim - 3, example.ndim - 2) if example.ndim > 3 else (0,)
        dynamic_shapes[key] = dict.fromkeys(axes, torch.export.Dim.DYNAMIC)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), write_atomically(path) as temporary_path:
        torch.onnx.export(
            module.eval(),
            (),
            temporary_path,
            kwargs={"inputs": dict(examples)},
            input_names=list(examples),
            output_names=list(output_names),
            dynamic_shapes={"inputs": dynamic_shapes},
            external_data=False,
            verbose=False,
        )
