"""Blocking and higher-order conditioning from pixels, over several seeds."""

import numpy as np
import torch

from tests.benchmarks.multi_seed import map_seeds
from tests.support import synthetic
from tests.support.cue_experiments import measure_blocking, measure_higher_order_conditioning
from vclight.smann.fitting import fit_smann
from vclight.smann.settings import ModelSettings


def _measure_fear_gains(seed):
    model = ModelSettings(frame_size=16, steps=120, batch_size=32, write_heads=32)
    smann = fit_smann(synthetic.make_clips(seed=seed), model, seed, torch.device("cpu"), lambda _: None).smann
    return [*measure_blocking(smann), *measure_higher_order_conditioning(smann)]


def run_benchmark(seeds=range(100, 110)):
    gains = np.array(map_seeds(_measure_fear_gains, seeds))
    for name, column in zip(("blocked", "control", "paired", "unpaired"), gains.T, strict=True):
        print(f"{name}: mean {column.mean():.3f};", *column.round(3), flush=True)
