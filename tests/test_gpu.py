"""The GPU back ends on a real device."""

import pytest

from helpers import difference
from wordepth_runtime import DepthEstimator
from wordepth_runtime.backends import why_unavailable

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("backend", ["tensorrt", "cuda"])
@pytest.mark.parametrize("which", ["bundle", "fp16_bundle"])
def test_a_gpu_gives_the_cpus_depth(backend, which, request, photo):
    if reason := why_unavailable(backend):
        pytest.skip(reason)
    bundle = request.getfixturevalue(which)
    with DepthEstimator(bundle, backend) as gpu, DepthEstimator(bundle, "cpu") as cpu:
        assert gpu.backend == backend
        for frame in (photo, photo[:480, :640], photo[:, :300], photo):
            depths = (estimator.predict(frame, "A garage.", ignore_doubt=True) for estimator in (gpu, cpu))
            assert difference(*depths) < gpu.manifest.tolerance
