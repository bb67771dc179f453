"""Points from a range sensor: which the host keeps, and what the fit makes of them."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from helpers import photo_truth
from wordepth.model.ranges import fit_to_points
from wordepth_runtime import Distortion, Intrinsics, WordepthError
from wordepth_runtime.points import MAX_POINTS, usable_points

LENS = Intrinsics(500, 500, 319.5, 239.5)
RAYS_X, RAYS_Y = torch.linspace(-0.6, 0.6, 160), torch.linspace(-0.45, 0.45, 120)


@pytest.fixture(scope="module")
def truth():
    """Real log depth, with its holes filled from behind."""
    metres = torch.from_numpy(photo_truth())[None, None]
    return functional.adaptive_max_pool2d(metres, (120, 160)).clamp(min=2).log()


@pytest.fixture(scope="module")
def predicted(truth):
    """Too far, tilted and bent."""
    return truth + 0.3 + 0.2 * RAYS_Y[:, None] + 0.1 * torch.sin(6 * RAYS_X)


def points_on(log_depth, count, seed=0):
    random = np.random.default_rng(seed)
    rows, columns = random.integers(0, 120, count), random.integers(0, 160, count)
    rays = torch.stack([RAYS_X[columns], RAYS_Y[rows], torch.ones(count)], 1)
    return rays * log_depth[0, 0, rows, columns, None].exp()


def fitted(log_depth, points, error=None):
    return fit_to_points(log_depth, error, RAYS_X[None], RAYS_Y[None], points[None])


def miss(log_depth, truth):
    return (log_depth - truth).abs().mean().item()


def test_more_points_help_more_and_narrow_the_bound(predicted, truth):
    error = torch.full_like(truth, 0.5)
    results = [(predicted, error), *(fitted(predicted, points_on(truth, count), error) for count in (1, 20, 150))]
    misses, bounds = [miss(depth, truth) for depth, _ in results], [bound.mean() for _, bound in results]
    assert (np.diff(misses) < 0).all()
    assert (np.diff(bounds) < 0).all()
    assert misses[-1] < 0.02
    assert ((results[-1][0] - truth).abs() < results[-1][1]).float().mean() > 0.85


@pytest.mark.parametrize("points", [torch.zeros(1, 3), torch.zeros(256, 3), torch.tensor([[100.0, 200, 3000]] * 9)])
def test_no_points_and_millimetres_change_nothing(predicted, points):
    error = torch.rand_like(predicted)
    depth, bound = fitted(predicted, points, error)
    assert torch.equal(depth, predicted)
    assert torch.equal(bound, error)


def test_padding_and_other_frames_in_the_batch_change_nothing(predicted, truth):
    points = points_on(truth, 30)
    batch = torch.stack([functional.pad(points, (0, 0, 0, 70)), points_on(truth + 1, 100)])
    both, _ = fit_to_points(predicted.repeat(2, 1, 1, 1), None, RAYS_X.repeat(2, 1), RAYS_Y.repeat(2, 1), batch)
    torch.testing.assert_close(both[:1], fitted(predicted, points)[0], atol=1e-4, rtol=0)


@pytest.mark.parametrize("kind", ["false", "hidden here and there", "hidden behind one thing"])
def test_wrong_points_do_not_bend_the_fit(predicted, truth, kind):
    points, random = points_on(truth, 150), np.random.default_rng(1)
    factors = {
        "false": np.where(random.random(150) < 0.15, np.exp(random.uniform(-1, 1, 150)), 1),
        "hidden here and there": np.where(random.random(150) < 0.3, random.uniform(1.5, 3, 150), 1),
        "hidden behind one thing": np.where((points[:, 0] / points[:, 2]).abs() < 0.12, 2, 1),
    }[kind]
    assert miss(fitted(predicted, points * torch.tensor(factors).float()[:, None])[0], truth) < 0.03


@given(seed=st.integers(0, 999), count=st.integers(1, 256), scatter=st.floats(0, 3), heap=st.booleans())
def test_any_points_give_a_bounded_fit(predicted, truth, seed, count, scatter, heap):
    points = points_on(truth, 1, seed).repeat(count, 1) if heap else points_on(truth, count, seed)
    points = points * (scatter * torch.randn(count, 1, generator=torch.Generator().manual_seed(seed))).exp()
    depth, error = fitted(predicted, points, torch.full_like(truth, 0.2))
    assert (depth - predicted).abs().max() < 3
    assert 0 < error.min() <= error.max() < 3


def depth_camera_cloud(rows=slice(None)):
    columns, lines = np.meshgrid(np.arange(640), np.arange(480)[rows])
    return 2 * np.stack([(columns - LENS.cx) / LENS.fx, (lines - LENS.cy) / LENS.fy, 1 + 0 * lines], -1).reshape(-1, 3)


def test_only_finite_points_in_view_are_kept():
    good = [[0.1, 0.2, 2], [-1.2, 0.9, 2]]
    bad = [[0, 0, 0], [0, 0, -1], [1.3, 0, 2], [0, -1, 2], [np.nan, 0, 1], [0, 0, np.inf], [np.inf, 0, 1]]
    np.testing.assert_array_equal(usable_points(bad + good, LENS, 640, 480), np.float32(good))
    for none in (None, [], np.zeros((0, 3)), bad):
        assert usable_points(none, LENS, 640, 480).tolist() == [[0, 0, 0]]


def test_points_go_to_where_a_distorted_frame_shows_them():
    barrel = Distortion("plumb_bob", [-0.2, 0, 0, 0, 0])
    # The second is outside a pinhole's view. The third is far outside, where the polynomial folds back into it.
    moved = usable_points([[1, 0, 2], [1.4, 0, 2], [4.2, 0, 2]], LENS, 640, 480, barrel)
    np.testing.assert_allclose(moved, [[0.95, 0, 2], [1.4 * 0.902, 0, 2]], atol=1e-4)


def test_thinning_covers_the_frame_however_the_points_crowd():
    crowded = np.concatenate([depth_camera_cloud(slice(0, 60))] * 3 + [depth_camera_cloud()[::3]])
    for cloud in (depth_camera_cloud(), crowded):
        kept = usable_points(cloud, LENS, 640, 480)
        counts = np.histogram2d(kept[:, 0], kept[:, 1], 4, [(-1.28, 1.28), (-0.96, 0.96)])[0]
        assert 14 <= counts.min() <= counts.max() <= 18
    assert 200 < len(usable_points(depth_camera_cloud(slice(300, 301)), LENS, 640, 480)) <= MAX_POINTS


@pytest.mark.parametrize("points", [np.ones((3, 5)), np.ones(3), "points", [[1, 2, 3], [1, 2]], np.ones((4, 4, 3))])
def test_points_of_another_shape_are_refused(points):
    with pytest.raises(WordepthError, match="N by 3"):
        usable_points(points, LENS, 640, 480)
