import math

import pytest
import torch

from vclight.smann.accuracy import WindowPredictions, compute_balanced_accuracy
from vclight.smann.controller import Controller, step_lstm
from vclight.smann.memory import Memory, compute_read_weights
from vclight.smann.network import SMANNNetwork
from vclight.smann.settings import ModelSettings

E = math.e
KEYS = torch.tensor([[2.0, 0.0], [0.0, 3.0], [-1.0, 0.0]])


def create_memory(values, trust=1.0, temperature=1.0, heads=1):
    memory = Memory(3, 2, heads, temperature)
    memory.write(KEYS, torch.tensor(values), torch.arange(3), trust)
    return memory


def test_lstm_step_matches_eq8():
    # sigmoid(ln 3) = 3/4, sigmoid(0) = 1/2, sigmoid(-ln 3) = 1/4 and tanh(ln 2) = 3/5.
    state, cell = step_lstm(torch.tensor([[math.log(3), 0, -math.log(3), math.log(2)]]), torch.tensor([[2.0]]))
    assert cell.item() == pytest.approx(0.75 * 2 + 0.5 * 0.6)
    assert state.item() == pytest.approx(0.25 * math.tanh(1.8))


@torch.no_grad()
def test_controller_without_feedback_equals_torch_lstm():
    controller = Controller(5, 3, read_width=0, hidden_layers=0)
    lstm = torch.nn.LSTM(5, 3, batch_first=True)
    torch_order = torch.arange(12).view(4, 3)[[1, 0, 3, 2]].flatten()
    lstm.weight_ih_l0[:] = controller.frame_projection.weight[torch_order]
    lstm.weight_hh_l0[:] = controller.state_projection.weight[torch_order]
    lstm.bias_ih_l0[:] = controller.frame_projection.bias[torch_order]
    lstm.bias_hh_l0[:] = 0
    features = torch.randn(4, 3, 5)
    torch.testing.assert_close(controller(controller.frame_projection(features), None), lstm(features)[0][:, -1])


@pytest.mark.parametrize("feedback", [False, True])
def test_embedding_depends_on_memory_only_with_feedback(feedback):
    network = SMANNNetwork(ModelSettings(feedback=feedback, depth=7))
    features = network.encode(torch.randint(256, (2, 3, 32, 32, 3), dtype=torch.uint8))
    before = network.embed(features)
    network.memory.write(torch.randn(4, 32), torch.zeros(4, 2), torch.arange(4))
    assert torch.equal(network.embed(features), before) != feedback


def test_read_weights_match_eq4():
    weights = compute_read_weights(torch.tensor([[5.0, 0.0]]), KEYS, temperature=1.0)
    torch.testing.assert_close(weights, torch.tensor([[E, 1, 1 / E]]) / (E + 1 + 1 / E))


def test_default_temperature_concentrates_the_read_weights():
    keys = torch.randn(128, 32, generator=torch.Generator().manual_seed(0))
    assert compute_read_weights(keys[:1], keys, 1.0)[0, 0] < 0.03
    assert compute_read_weights(keys[:1], keys, ModelSettings().temperature)[0, 0] > 0.9


@torch.no_grad()
def test_classifier_logits_match_eq5():
    network = SMANNNetwork(ModelSettings(width=2))
    network.memory = create_memory([[0.0, 0]] * 3)
    network.classifier.weight[:] = torch.tensor([[1.0, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 2]])
    network.classifier.bias[:] = torch.tensor([0, 0, -1.0])
    # The read is (2, 0) / 2 + (0, 3) / 2 = (1, 1.5).
    logits = network.classify(torch.tensor([[4.0, 9.0]]), torch.tensor([[[0.5, 0.5, 0]]]))
    assert logits.tolist() == [[4, 1, 2]]


@pytest.mark.parametrize("trust", [1.0, 0.5])
def test_fear_and_hope_are_kernel_weighted_means_of_eq3(trust):
    memory = create_memory([[0.8, 0], [0, 1], [0, 0]], trust)
    actual = memory.read_values(memory.address(torch.tensor([[1.0, 0.0]])))
    torch.testing.assert_close(actual, trust * torch.tensor([[0.8 * E, 1]]) / (E + 1 + 1 / E))


def test_low_trust_lowers_the_read_weight_and_not_the_value():
    def read_fear(values, trust):
        memory = create_memory(values, torch.tensor(trust))
        return memory.read_values(memory.address(torch.tensor([[1.0, 0.0]])))[0, 0].item()

    assert read_fear([[1.0, 0]] * 3, [0.1, 1, 1]) == pytest.approx(1)
    assert read_fear([[1.0, 0], [0, 0], [0, 0]], [0.1, 1, 1]) == pytest.approx(0.1 * E / (0.1 * E + 1 + 1 / E))


def test_masked_clip_gets_zero_read_weight():
    weights = create_memory([[0.0, 0]] * 3, heads=2).address(KEYS, masked_clip_index=torch.arange(3))
    assert weights.shape == (3, 2, 3) and not weights[range(3), :, range(3)].any()


def test_write_replaces_the_least_recently_used_slot():
    memory = create_memory([[0.0, 0]] * 3)
    memory.update_usage(torch.tensor([[[0.7, 0.0, 0.3]]]), decay=0.5)
    memory.write(torch.tensor([[7.0, 7.0]]), torch.tensor([[1.0, 0.0]]), torch.tensor([9]))
    assert memory.clip.tolist() == [0, 9, 2] and memory.keys[1].tolist() == [7, 7]
    memory.write(torch.tensor([[8.0, 8.0]]), torch.tensor([[1.0, 0.0]]), torch.tensor([5]))
    assert memory.clip.tolist() == [0, 9, 5]


def test_accuracy_is_balanced_and_skips_the_early_steps_of_bad_clips():
    is_predicted, is_outcome, has_other_clip_label = torch.tensor(
        [[1, 0, 1, 0, 0, 0, 1], [1, 1, 0, 0, 0, 0, 0], [0, 0, 0, 1, 1, 1, 1]], dtype=torch.bool
    )
    assert (
        compute_balanced_accuracy(
            [WindowPredictions(is_predicted, is_outcome, has_other_clip_label, torch.empty(0, 2))]
        )
        == (1 / 2 + 3 / 4) / 2
    )
