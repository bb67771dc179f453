import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from wordepth.training.losses import gradient_loss, kl_divergence, log_error, scale_invariant_loss
from wordepth.training.recipe import LossConfig


def loss(form, errors, truth, gamma=0.85):
    """Each row is an image."""
    config, truth = LossConfig(form=form, gamma=gamma), torch.tensor(truth, dtype=torch.float64)[:, None, None]
    log_depth = truth.clamp(min=1e-9).log() + torch.tensor(errors, dtype=torch.float64)[:, None, None]
    return scale_invariant_loss(*log_error(log_depth, truth, (0.001, 10), config), config).item()


ERRORS, TRUTH = [[0.1, 0.3, 5, 5], [0.2, 0.2, -0.2, -0.2]], [[1, 2, 0, 10], [1, 2, 3, 4]]


def test_the_papers_loss_pools_the_batchs_valid_pixels():
    assert loss("paper", ERRORS, TRUTH) == pytest.approx(0.26 / 6 - 0.85 * (0.4 / 6) ** 2)


def test_the_authors_loss_sums_images_weighted_by_their_valid_share():
    assert loss("authors", ERRORS, TRUTH) == pytest.approx(0.5 * (0.05 - 0.85 * 0.04) + 0.04)


def test_the_authors_loss_has_a_floor_and_a_dead_zone():
    assert loss("authors", [[0.2, 3]], [[1, 0.09]]) == pytest.approx(0.5 * 0.15 * 0.04)
    assert loss("paper", [[0.2, 3]], [[1, 0.09]]) > 1
    assert loss("authors", [[0.0009, -0.0009]], [[1, 2]]) == 0
    assert loss("authors", [[0.0011, -0.0011]], [[1, 2]]) == pytest.approx(0.0011**2)


def test_the_root_loss_averages_each_images_root():
    assert loss("root", ERRORS, TRUTH) == pytest.approx((math.sqrt(0.016) + 0.2) / 2)


@given(st.sampled_from(["paper", "root"]), st.floats(-2, 2))
def test_with_gamma_one_a_wrong_scale_costs_nothing(form, shift):
    shifted = [[error + shift for error in image] for image in ERRORS]
    assert loss(form, shifted, TRUTH, gamma=1) == pytest.approx(loss(form, ERRORS, TRUTH, gamma=1))


@pytest.mark.parametrize("form", ["paper", "authors", "root"])
def test_a_frame_without_readings_gives_no_gradient(form):
    config, log_depth = LossConfig(form=form), torch.ones(1, 1, 9, 9, requires_grad=True)
    error, valid = log_error(log_depth, torch.zeros(1, 1, 9, 9), (0.1, 10), config)
    (scale_invariant_loss(error, valid, config) + gradient_loss(error, valid)).backward()
    assert not log_depth.grad.any()


def test_the_gradient_loss_sees_slopes_and_not_holes():
    slope, valid = 0.01 * torch.arange(16.0).expand(1, 1, 16, 16), torch.ones(1, 1, 16, 16, dtype=torch.bool)
    assert gradient_loss(slope, valid).item() == pytest.approx(0.01 * (1 + 2 + 4 + 8))
    valid[..., 4:9, 4:9] = False
    assert gradient_loss(0.7 * valid, valid) == 0


def test_kl_is_summed_over_the_latent_and_averaged_over_the_batch():
    torch.manual_seed(0)
    mu, sigma, normal = torch.randn(3, 5), torch.rand(3, 5) + 0.1, torch.distributions.Normal
    expected = torch.distributions.kl_divergence(normal(mu, sigma), normal(0, 1)).sum(1).mean()
    torch.testing.assert_close(kl_divergence(mu, sigma), expected)
