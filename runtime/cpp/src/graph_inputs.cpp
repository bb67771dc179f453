#include "graph_inputs.hpp"

#include <algorithm>

#include "camera.hpp"
#include "frames.hpp"
#include "points.hpp"

namespace wordepth {

Tensors frame_inputs(const Tensor::Frames& frames, Size depth_size) {
    const ImageView& first = frames.front();
    const Format& format = format_of(first.encoding);
    const Shape colour{format.channels + 1, 3};
    return {
        {"frame", {frames, {static_cast<std::int64_t>(frames.size()), first.height, first.width, format.channels}}},
        {"colour", {std::vector<float>(format.colour.begin(), format.colour.begin() + element_count(colour)), colour}},
        // The working size fills the same part of the grid as the frame does, so the sampler may take either.
        {"size", {std::vector<std::int32_t>{depth_size.height, depth_size.width}, {2}}},
    };
}

Tensors graph_inputs(const std::vector<Shot>& shots, Size depth_size, const Manifest& manifest, bool padded) {
    Tensor::Frames frames;
    std::size_t points = 1;
    for (const Shot& shot : shots) {
        frames.push_back(shot.frame);
        if (!shot.points.empty()) points = padded ? max_points : std::max(points, shot.points.size());
    }
    Tensors inputs = frame_inputs(frames, depth_size);

    // Adds a frame's row to an input. Zeros fill what `values` leaves of it.
    const auto add = [&](const char* name, Shape shape, const std::vector<double>& values) {
        const std::size_t length = element_count(shape);
        shape.insert(shape.begin(), static_cast<std::int64_t>(shots.size()));
        Tensor& tensor = inputs.try_emplace(name, Tensor{std::vector<float>(), shape}).first->second;
        auto& rows = std::get<std::vector<float>>(tensor.values);
        rows.insert(rows.end(), values.begin(), values.end());
        rows.resize(rows.size() + length - values.size());
    };
    const Size frame = checked_size(frames.front());
    for (const Shot& shot : shots) {
        const auto &mu = shot.latent.mu(), &sigma = shot.latent.sigma();
        const Intrinsics& lens = shot.intrinsics;
        add("mu", {static_cast<std::int64_t>(mu.size())}, {mu.begin(), mu.end()});
        add("sigma", {static_cast<std::int64_t>(sigma.size())}, {sigma.begin(), sigma.end()});
        add("focal", {}, {relative_focal(lens, frame)});
        add("scale", {}, {manifest.scale});
        add("lens", {4},
            {lens.fx / frame.width, lens.fy / frame.height, (lens.cx + 0.5) / frame.width,
             (lens.cy + 0.5) / frame.height});
        std::vector<double> mount, coordinates;
        if (shot.mount) mount = {shot.mount->up[0], shot.mount->up[1], shot.mount->up[2], shot.mount->height};
        if (manifest.robot) add("mount", {4}, mount);
        for (const Point& point : shot.points) coordinates.insert(coordinates.end(), point.begin(), point.end());
        add("points", {static_cast<std::int64_t>(points), 3}, coordinates);
    }
    return inputs;
}

}  // namespace wordepth
