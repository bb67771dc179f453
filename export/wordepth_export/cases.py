"""The cases that a bundle is judged on, each with its inputs and all that the checkpoint computes from them."""

from collections.abc import Collection, Mapping

import numpy as np
from numpy.typing import NDArray

from wordepth.model.graphs import Graph, run_in_torch
from wordepth_export.reference import other_views
from wordepth_runtime import Mount
from wordepth_runtime.bundle import FRAME_GRAPHS, GUIDED, Tensors
from wordepth_runtime.frames import centres
from wordepth_runtime.graph_inputs import mount_input, points_input
from wordepth_runtime.points import MAX_POINTS

# Near the reference photograph's own, but off in each direction, so that levelling has work to do.
_MOUNT = Mount.from_angles(1.0, pitch=12, roll=2)
_POINTS_A_SIDE = 7


def guided_case(graphs: Mapping[str, Graph], plain: Tensors) -> Tensors:
    """The same frame with points, and with a mount if the graphs take one."""
    priors = {"points": points_input([_points(plain)], MAX_POINTS), "mount": mount_input([_MOUNT])}
    return _case(graphs, plain | {name: tensor for name, tensor in priors.items() if name in plain})


def other_cases(graphs: Mapping[str, Graph], plain: Tensors) -> list[Tensors]:
    return [_case(graphs, plain | view) for view in other_views()]


def stored(plain: Tensors, guided: Tensors, leave_out: Collection[str] = ()) -> Tensors:
    """Both cases as reference.npz holds them. The inputs that they share stand once."""
    both = plain | {GUIDED + name: tensor for name, tensor in guided.items() if tensor is not plain[name]}
    return {name: tensor for name, tensor in both.items() if name.removeprefix(GUIDED) not in leave_out}


def _case(graphs: Mapping[str, Graph], inputs: Tensors) -> Tensors:
    return run_in_torch({name: graphs[name] for name in FRAME_GRAPHS}, inputs)


def _points(plain: Tensors) -> NDArray[np.float32]:
    """Readings that differ from the plain depth by a scale and a tilt. One of them is false."""
    [depth], [(fx, fy, cx, cy)] = plain["depth"], plain["lens"]
    height, width = depth.shape
    rows, columns = (each.ravel() for each in np.meshgrid(*(centres(_POINTS_A_SIDE, side) for side in depth.shape)))
    across, down = (columns + 0.5) / width, (rows + 0.5) / height
    metres = depth[rows, columns] * (0.75 + 0.15 * across)
    metres[len(metres) // 2] /= 2
    points = np.stack([(across - cx) / fx, (down - cy) / fy, np.ones_like(metres)], 1) * metres[:, None]
    return points[np.isfinite(metres)].astype(np.float32)
