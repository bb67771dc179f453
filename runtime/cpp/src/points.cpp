#include "points.hpp"

#include <algorithm>
#include <cmath>
#include <map>

namespace wordepth {
namespace {

constexpr std::uint64_t candidates = 4096;
// 2^32 divided by the golden ratio. Even steps would keep one column of a depth image, or one ring of a lidar.
constexpr std::uint64_t golden_step = 2654435769;
constexpr int cells_a_side[] = {256, 128, 64, 32, 24, 16};

/// The point's place across and down the frame, from 0 to 1.
template <class Number>
std::array<Number, 2> place_of(const Point& point, const Intrinsics& lens, Size frame) {
    const auto along = [&](Number offset, double focal, double centre, int side) {
        return (offset / point[2] * Number(focal) + Number(centre + 0.5)) / Number(side);
    };
    return {along(point[0], lens.fx, lens.cx, frame.width), along(point[1], lens.fy, lens.cy, frame.height)};
}

}  // namespace

std::vector<Point> usable_points(const std::vector<Point>& points, const Intrinsics& intrinsics, Size frame) {
    std::vector<Point> seen;
    std::copy_if(points.begin(), points.end(), std::back_inserter(seen), [&](const Point& point) {
        const auto [across, down] = place_of<float>(point, intrinsics, frame);
        return point[2] > 0 && std::isfinite(point[2]) && across >= 0 && across < 1 && down >= 0 && down < 1;
    });
    if (seen.size() <= max_points) return seen;

    // Each cell keeps its first, and not its nearest, which is its noisiest or a false one.
    std::map<int, Point> kept;
    for (const int side : cells_a_side) {
        kept.clear();
        const auto cell = [&](double place) { return std::clamp(static_cast<int>(place * side), 0, side - 1); };
        for (std::uint64_t index = 0; index < candidates && kept.size() <= max_points; ++index) {
            const Point& point = seen[static_cast<std::uint32_t>(index * golden_step) * seen.size() >> 32];
            const auto [across, down] = place_of<double>(point, intrinsics, frame);
            kept.try_emplace(cell(down) * side + cell(across), point);
        }
        if (kept.size() <= max_points) break;
    }
    seen.clear();
    for (const auto& cell : kept) seen.push_back(cell.second);
    return seen;
}

}  // namespace wordepth
