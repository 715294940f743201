"""A SMANN under Trainer options, and under a cluster's environment variables."""

import os
from pathlib import Path
from unittest import mock

import pytest
import torch
from lightning import Trainer

import vclight
from tests.support import synthetic

pytestmark = pytest.mark.filterwarnings("ignore")
FRAMES = synthetic.make_clips(seed=1)[0].frames


@pytest.fixture(autouse=True)
def restore_process_state(isolate_environment):
    with mock.patch.dict(os.environ, MASTER_ADDR="127.0.0.1"):
        yield
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


def run_trainer(settings=None, **options):
    trainer = Trainer(accelerator="cpu", devices=1, max_steps=3, logger=False, enable_progress_bar=False, **options)
    trainer.fit(
        vclight.SMANN(frame_size=16, **settings or {}), vclight.DemonstrationDataModule(synthetic.make_clips(), fold=0)
    )
    return trainer


@pytest.mark.parametrize(
    ("settings", "options"),
    [
        ({}, {"strategy": "ddp"}),
        ({"readout": "classifier", "window": 1}, {"strategy": "ddp"}),
        ({}, {"precision": "bf16-mixed", "gradient_clip_val": 1.0}),
        ({}, {"accumulate_grad_batches": 2}),
    ],
)
def test_trainer_options_give_a_checkpoint_that_scores(settings, options):
    trainer = run_trainer(settings, **options)
    trainer.lightning_module.save("fit")
    assert trainer.global_step == 3 and vclight.load_smann("fit").score(FRAMES).fear.isfinite().all()


@pytest.mark.parametrize("precision", ["64-true", "bf16-true"])
def test_precision_that_converts_the_weights_is_rejected(precision):
    with pytest.raises(vclight.VclightError, match="bf16-mixed"):
        run_trainer(precision=precision)


def test_fit_under_slurm_ignores_an_hpc_checkpoint(fit_toy_smann):
    expected = fit_toy_smann(synthetic.make_clips(1, 1), steps=5).smann.score(FRAMES).fear
    run_trainer().save_checkpoint("hpc_ckpt_1.ckpt")
    variables = {"JOB_ID": "1", "JOB_NAME": "fit", "NTASKS": "4", "PROCID": "2", "LOCALID": "2", "NODEID": "0"}
    os.environ |= {f"SLURM_{name}": value for name, value in variables.items()}
    assert torch.equal(fit_toy_smann(synthetic.make_clips(1, 1), steps=5).smann.score(FRAMES).fear, expected)


def test_lightning_checkpoint_numbers_its_clips_and_ignores_the_names_of_another_model(smann):
    smann.save(".")
    run_trainer().save_checkpoint("smann.ckpt")
    assert b"private-" not in Path("smann.ckpt").read_bytes()
    for loaded in (vclight.load_smann("smann.ckpt"), vclight.SMANN.load_from_checkpoint("smann.ckpt").frozen()):
        assert loaded.names == [f"clip {index}" for index in range(8)]
