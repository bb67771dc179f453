// Depth to points, and to the nearest obstacle in each direction. Both give what Python's give.
#include <algorithm>
#include <cmath>

#include "errors.hpp"
#include "mount.hpp"

namespace wordepth {
namespace {

// Along the long side: about as many as the network resolves.
constexpr int resolved_cells = 200;
// A veil recedes this many metres for each metre across, and its bound is this much wider than the frame's median.
constexpr double veil_slope = 4;
constexpr float veil_error = 0.03f;

constexpr double beam_angle = M_PI / 180;
// Whether a direction was seen to be clear is judged within this many metres.
constexpr double watched_range = 5;
// The shares of the space between the two heights, and of the floor that the camera can reach, that it has to show.
constexpr double watched_share = 0.8, floor_share = 0.7;
constexpr double tiny = 1e-9;

using Vector = std::array<double, 3>;

/// A measurement's pixels, with their rays.
class Pixels {
public:
    explicit Pixels(const Measurement& result)
        : width(result.depth.width()),
          height(result.depth.height()),
          cell(std::max(1, std::max(width, height) / resolved_cells)),
          lens_(result.depth.intrinsics()),
          depth_(result.depth.data()),
          error_(result.error.data()),
          step_(static_cast<float>(1 + veil_slope * cell / std::sqrt(lens_.fx * lens_.fy))) {
        if (result.error.width() != width || result.error.height() != height) fail("error has the size of the depth");
        std::vector<float> bounds;
        for (int row = 0; row < height; row += cell) {
            for (int column = 0; column < width; column += cell) {
                if (const float bound = error_[row * width + column]; std::isfinite(bound)) bounds.push_back(bound);
            }
        }
        if (bounds.size() < 2) return;
        const auto middle = bounds.begin() + static_cast<std::ptrdiff_t>(bounds.size() / 2);
        std::nth_element(bounds.begin(), middle, bounds.end());
        unsure_ = *middle + veil_error;
    }

    /// NaN where there is no reading.
    float metres(int column, int row) const {
        const float value = depth_[std::clamp(row, 0, height - 1) * width + std::clamp(column, 0, width - 1)];
        return value > 0 && value < INFINITY ? value : NAN;
    }

    Point ray(int column, int row) const {
        return {static_cast<float>((column - lens_.cx) / lens_.fx), static_cast<float>((row - lens_.cy) / lens_.fy), 1};
    }

    /// Whether the pixel is unsure, and on the steep slope that a soft edge draws from a thing to its background. The
    /// crest of a thin obstacle has farther cells on both sides, so it is no veil, however unsure it is.
    bool is_veil(int column, int row) const {
        if (!(error_[row * width + column] > unsure_)) return false;
        const float own = metres(column, row);
        const auto lies_between = [&](float one, float other) {
            return (one * step_ < own && own * step_ < other) || (other * step_ < own && own * step_ < one);
        };
        return lies_between(metres(column - cell, row), metres(column + cell, row)) ||
               lies_between(metres(column, row - cell), metres(column, row + cell));
    }

    const int width, height, cell;

private:
    const Intrinsics lens_;
    const float *const depth_, *const error_;
    const float step_;
    float unsure_ = INFINITY;
};

/// The scan's x (ahead), y (left) and z (up), in the optical frame.
std::array<Vector, 3> level_axes(const Vector& up) {
    // A camera that looks straight down has the top of its picture ahead.
    Vector ahead = std::hypot(up[0], up[1]) > 1e-3 ? Vector{0, 0, 1} : Vector{0, up[2], 0};
    const double rise = ahead[1] * up[1] + ahead[2] * up[2];
    for (std::size_t axis = 0; axis < 3; ++axis) ahead[axis] -= rise * up[axis];
    const double length = std::hypot(ahead[0], ahead[1], ahead[2]);
    for (double& part : ahead) part /= length;
    const Vector left{up[1] * ahead[2] - up[2] * ahead[1], up[2] * ahead[0] - up[0] * ahead[2],
                      up[0] * ahead[1] - up[1] * ahead[0]};
    return {ahead, left, up};
}

/// What the rays of one direction add up to, in metres along the floor.
struct Beam {
    double obstacle = INFINITY;
    /// How far the rays run between the two heights, and how much of that lies before their readings.
    double crossed = 0, shown = 0;
    double farthest_floor = -1;
};

}  // namespace

std::vector<Point> Measurement::cloud(int stride) const {
    if (stride < 1) fail("stride is a whole number from 1 up, not ", stride);
    const Pixels pixels(*this);
    const int step = std::min(stride, std::max(pixels.width, pixels.height));
    std::vector<Point> points;
    points.reserve(static_cast<std::size_t>(((pixels.width - 1) / step + 1) * ((pixels.height - 1) / step + 1)));
    for (int row = 0; row < pixels.height; row += step) {
        for (int column = 0; column < pixels.width; column += step) {
            const float metres = pixels.metres(column, row);
            if (std::isnan(metres) || pixels.is_veil(column, row)) continue;
            const Point ray = pixels.ray(column, row);
            points.push_back({ray[0] * metres, ray[1] * metres, metres});
        }
    }
    return points;
}

Scan Measurement::scan(double min_height, double max_height) const {
    if (!mount) fail("a scan needs the camera's mount; give measure() one");
    if (!(0 < min_height && min_height < max_height)) {
        fail("a scan needs 0 < min_height < max_height, not ", min_height, " and ", max_height);
    }
    const Pixels pixels(*this);
    const auto axes = level_axes(checked(*mount).up);
    std::array<Beam, 361> circle;
    Beam* const beams = &circle[180];
    int first = 180, last = -180;
    double reach = 0;
    for (int row = std::min(pixels.cell / 2, pixels.height - 1); row < pixels.height; row += pixels.cell) {
        for (int column = std::min(pixels.cell / 2, pixels.width - 1); column < pixels.width; column += pixels.cell) {
            const Point ray = pixels.ray(column, row);
            const auto along = [&](const Vector& axis) { return axis[0] * ray[0] + axis[1] * ray[1] + axis[2]; };
            const double ahead = along(axes[0]), left = along(axes[1]), rise = along(axes[2]);
            if (!std::isfinite(ahead + left)) fail("the intrinsics give a pixel no ray");
            const int index = static_cast<int>(std::floor(std::atan2(left, ahead) / beam_angle + 0.5));
            first = std::min(first, index);
            last = std::max(last, index);
            Beam& beam = beams[index];

            const double metres = pixels.metres(column, row),
                         run = std::max(std::sqrt(ahead * ahead + left * left), tiny);
            const double distance = metres * run, height = mount->height + metres * rise;
            if (height >= min_height && height <= max_height && !pixels.is_veil(column, row)) {
                beam.obstacle = std::min(beam.obstacle, distance);
            }
            if (height < min_height) beam.farthest_floor = std::max(beam.farthest_floor, distance);

            const double slope = (std::abs(rise) < tiny ? tiny : rise) / run;
            const auto meets = [&](double level) {
                return std::clamp((level - mount->height) / slope, 0.0, watched_range);
            };
            const auto [enters, leaves] = std::minmax({meets(min_height), meets(max_height)});
            beam.crossed += leaves - enters;
            if (!std::isnan(distance)) beam.shown += std::clamp(distance, enters, leaves) - enters;
            reach = std::max(reach, meets(0));
        }
    }
    Scan scan{{}, first * beam_angle, beam_angle};
    for (int index = first; index <= last; ++index) {
        const Beam& beam = beams[index];
        // The picture's lower corners look along directions in which they show only the nearest floor.
        const bool watched = beam.shown > watched_share * beam.crossed && beam.farthest_floor >= floor_share * reach;
        scan.ranges.push_back(watched || std::isfinite(beam.obstacle) ? static_cast<float>(beam.obstacle) : NAN);
    }
    return scan;
}

}  // namespace wordepth
