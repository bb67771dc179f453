// Everything that the sampler and the decoder may take, by name. docs/formats.md describes each.
#pragma once

#include "tensors.hpp"

namespace wordepth {

/// A checked frame, with the bundle's priors in the place of those that the caller left out.
struct Shot {
    ImageView frame;
    Latent latent;
    Intrinsics intrinsics;
    std::optional<Mount> mount;
    std::vector<Point> points;
    std::optional<ImageView> mask;
    bool ignore_doubt;
};

/// Those that depend on nothing but the frames, which have one size and encoding.
Tensors frame_inputs(const Tensor::Frames& frames, Size depth_size);

/// With `padded`, any points are padded to the most that there can be, so that a GPU sees few shapes.
Tensors graph_inputs(const std::vector<Shot>& shots, Size depth_size, const Manifest& manifest, bool padded);

}  // namespace wordepth
