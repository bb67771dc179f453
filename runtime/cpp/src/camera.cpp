#include "camera.hpp"

#include <algorithm>
#include <cmath>

#include "errors.hpp"

namespace wordepth {
namespace {

// Across the frame's long side. A focal length in millimetres, read as pixels, lands above this range.
constexpr double narrowest_degrees = 5, widest_degrees = 140;
// How far the principal point may be from the centre, as a share of the frame's side. Intrinsics of another resolution
// move it the same way along both axes, so less is allowed then.
constexpr double most_offset = 0.15, most_diagonal_offset = 0.07;

double long_side(Size size) {
    return std::max(size.width, size.height);
}

double one_focal(const Intrinsics& intrinsics) {
    return std::sqrt(intrinsics.fx * intrinsics.fy);
}

void check_intrinsics(const Intrinsics& intrinsics, Size frame) {
    const auto& [fx, fy, cx, cy, size] = intrinsics;
    if (!(std::isfinite(fx) && std::isfinite(fy) && std::isfinite(cx) && std::isfinite(cy))) {
        fail("intrinsics must be finite numbers: fx ", fx, ", fy ", fy, ", cx ", cx, ", cy ", cy);
    }
    if (std::min(fx, fy) <= 0) {
        fail("focal lengths must be above zero (zero means uncalibrated in ROS): fx ", fx, ", fy ", fy);
    }
    const double degrees = field_of_view(one_focal(intrinsics), frame);
    if (degrees < narrowest_degrees || degrees > widest_degrees) {
        fail("a focal length of ", one_focal(intrinsics), " gives a ", frame, " frame a field of view of ",
             std::round(degrees), " degrees, outside ", narrowest_degrees, " to ", widest_degrees,
             "; give it in pixels of this frame, not in millimetres");
    }
    if (size) {
        if (*size != frame) fail("the intrinsics are for ", *size, ", and this frame is ", frame);
        return;
    }
    const bool outside = cx <= 0 || cx >= frame.width || cy <= 0 || cy >= frame.height;
    const double across = (cx + 0.5) / frame.width - 0.5, down = (cy + 0.5) / frame.height - 0.5;
    const auto [less, more] = std::minmax({std::abs(across), std::abs(down)});
    if (outside || more > most_offset || (across * down > 0 && less > most_diagonal_offset)) {
        fail("the principal point (", cx, ", ", cy, ") lies ", outside ? "outside" : "far from the centre of", " the ",
             frame, " frame, and fits one of about ", std::round(2 * cx + 1), "x", std::round(2 * cy + 1),
             "; give the intrinsics in pixels of the frame as it is passed, or state their size if it is a crop");
    }
}

int fitted_side(std::int64_t side, std::int64_t other_side, std::int64_t room, std::int64_t other_room) {
    return static_cast<int>(std::clamp<std::int64_t>((2 * side * other_room + other_side) / (2 * other_side), 1, room));
}

}  // namespace

double field_of_view(double focal, Size frame) {
    return std::atan2(long_side(frame), 2 * focal) * 360 / M_PI;
}

Intrinsics intrinsics_for(Size frame, const std::optional<Intrinsics>& given, const Camera& camera) {
    if (given) {
        check_intrinsics(*given, frame);
        return *given;
    }
    // Keeps the field of view along the long side, as turning a camera or cropping it to 16:9 does.
    const double focal = camera.focal * long_side(frame) / long_side(camera.size);
    return {focal, focal, (frame.width - 1) / 2.0, (frame.height - 1) / 2.0};
}

float relative_focal(const Intrinsics& intrinsics, Size frame) {
    return static_cast<float>(one_focal(intrinsics) / long_side(frame));
}

Intrinsics resized(const Intrinsics& intrinsics, Size from, Size to) {
    const double x = static_cast<double>(to.width) / from.width, y = static_cast<double>(to.height) / from.height;
    // A pixel's centre is at a whole number, so the picture's edge is at -0.5.
    return {intrinsics.fx * x, intrinsics.fy * y, intrinsics.cx * x + (x - 1) / 2, intrinsics.cy * y + (y - 1) / 2,
            intrinsics.size ? std::optional(to) : std::nullopt};
}

Size fitted(Size frame, Size grid) {
    return {fitted_side(frame.width, frame.height, grid.width, grid.height),
            fitted_side(frame.height, frame.width, grid.height, grid.width)};
}

}  // namespace wordepth
