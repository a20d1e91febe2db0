import math

import pytest
import torch

from clinical_bundles.losses import DynamicWeightAverage


def averaged(epochs, **options):
    loss = DynamicWeightAverage(task_losses=lambda output, batch: (output, batch), tasks=["a", "b"], **options)
    for sums, counts in epochs:
        assert loss(torch.tensor(sums, requires_grad=True), torch.tensor(counts)).isfinite()
        loss.end_epoch()
    return loss


def test_dwa_follows_its_equation_and_resumes():
    epochs = [([4.0, 4.0], [2.0, 2.0]), ([4.0, 2.0], [2.0, 2.0])]
    assert averaged(epochs[:1]).weights().tolist() == [1, 1]
    assert averaged(epochs, temperature=None).weights().tolist() == [1, 1]
    resumed = averaged([])
    resumed.load_state_dict(averaged(epochs).state_dict())
    slower = 2 * math.exp(1 / 2) / (math.exp(1 / 2) + math.exp(0.5 / 2))
    assert resumed.weights().tolist() == pytest.approx([slower, 2 - slower])


def test_dwa_survives_an_epoch_without_labels_and_a_zero_loss():
    epochs = [([0.0, 0.0], [0.0, 2.0]), ([2.0, 0.0], [2.0, 2.0]), ([0.0, 1.0], [0.0, 2.0])]
    assert averaged(epochs).weights().tolist() == [1, 1]
