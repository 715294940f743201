import json
import shutil
import socket
from pathlib import Path

import pytest
import torch
import transformers
from lightning import Trainer

import vclight
from tests.support import synthetic
from tests.support.paths import REPOSITORY_ROOT
from vclight import VclightError, load_smann
from vclight.frames.preprocessing import FramePreprocessor
from vclight.smann.pretrained import PretrainedEncoder

pytestmark = pytest.mark.filterwarnings("ignore")
FRAMES = synthetic.make_clips(seed=1)[0].frames


@pytest.fixture(autouse=True)
def forbid_network(monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("Opened a network connection."))


def save_backbone(directory, dtype=torch.float32, **normalization):
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1], layer_type="basic")
    (model := transformers.ResNetModel(config).to(dtype)).save_pretrained(directory)
    processor = {"image_processor_type": "ViTImageProcessor", "do_resize": False} | normalization
    Path(directory, "preprocessor_config.json").write_text(json.dumps(processor))
    return model.float().eval()


def test_fit_keeps_the_backbone_weights_and_ranks_clips(fit_toy_smann):
    expected = save_backbone("backbone").state_dict()
    fitted = fit_toy_smann(synthetic.make_clips(), pretrained="backbone", max_folds=2)
    assert fitted.ranking_accuracy == 1
    torch.testing.assert_close(fitted.smann.network.encoder.model.state_dict(), expected, rtol=0, atol=0)
    with pytest.raises(VclightError, match="cannot be loaded"):
        fit_toy_smann(synthetic.make_clips(), pretrained="./no/such/directory")


@pytest.mark.parametrize(
    ("dtype", "normalization"),
    [
        (torch.float32, {}),
        (torch.float16, {"image_mean": [0.1, 0.2, 0.9], "image_std": [0.3, 0.5, 0.7]}),
        (torch.bfloat16, {"do_normalize": False, "do_rescale": False}),
    ],
)
def test_backbone_gets_the_input_of_its_image_processor(dtype, normalization):
    model = save_backbone("backbone", dtype, **normalization)
    pixels = transformers.AutoImageProcessor.from_pretrained("backbone")(list(FRAMES), return_tensors="pt")
    expected = torch.nn.functional.adaptive_avg_pool2d(model(pixels["pixel_values"].float()).last_hidden_state, 2)
    encoder = PretrainedEncoder(FramePreprocessor(16), "backbone")
    encoder.projection = torch.nn.Identity()
    torch.testing.assert_close(encoder(torch.from_numpy(FRAMES)), expected.flatten(1), atol=1e-3, rtol=1e-4)


def test_checkpoints_open_offline_and_do_not_name_a_local_backbone():
    save_backbone("private-backbone")
    module = vclight.SMANN(pretrained="private-backbone")
    trainer = Trainer(max_steps=2, logger=False)
    trainer.fit(module, vclight.DemonstrationDataModule(synthetic.make_clips(2, 2)))
    module.save("fit")
    trainer.save_checkpoint("smann.ckpt")
    shutil.rmtree("private-backbone")
    for smann in (
        load_smann("fit"),
        load_smann("smann.ckpt"),
        vclight.SMANN.load_from_checkpoint("smann.ckpt").frozen(),
    ):
        assert torch.equal(smann.score(FRAMES).fear, module.frozen().score(FRAMES).fear)
    assert b"private-" not in Path("fit/smann.pt").read_bytes() + Path("smann.ckpt").read_bytes()


def test_released_checkpoint_opens_with_its_backbone_config_and_never_queries_the_hub():
    shutil.copytree(REPOSITORY_ROOT / "tests/stored/v1/pretrained", "pretrained")
    frames = vclight.read_demonstrations(REPOSITORY_ROOT / "tests/stored/v1/demos")[0].frames
    load_smann("pretrained").save("upgraded")
    shutil.rmtree("pretrained/backbone")
    expected = json.loads(Path("pretrained/expected.json").read_text())["fear"]
    assert load_smann("upgraded").score(frames).fear.tolist() == pytest.approx(expected, abs=1e-4)
    with pytest.raises(VclightError, match="--allow=pretrained/backbone"):
        load_smann("pretrained")
