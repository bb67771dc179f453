// A range sensor's points, as the decoder takes them.
#pragma once

#include "wordepth/wordepth.hpp"

namespace wordepth {

inline constexpr std::size_t max_points = 256;

/// The points in view, thinned evenly to `max_points`: the same ones, in the same order, that Python keeps.
std::vector<Point> usable_points(const std::vector<Point>& points, const Intrinsics& intrinsics, Size frame);

}  // namespace wordepth
