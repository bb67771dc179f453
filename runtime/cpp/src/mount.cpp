#include "mount.hpp"

#include <cmath>

#include "errors.hpp"

namespace wordepth {
namespace {

// In metres. A height in centimetres or millimetres lands above this range.
constexpr double lowest_mount = 0.01, highest_mount = 10;
constexpr double length_tolerance = 0.05;

}  // namespace

Mount checked(Mount mount) {
    if (!(mount.height >= lowest_mount && mount.height <= highest_mount)) {
        fail("a mount's height is from ", lowest_mount, " to ", highest_mount, " metres, not ", mount.height);
    }
    const auto [x, y, z] = mount.up;
    if (!std::isfinite(x + y + z)) fail("a mount's up is three finite numbers, not (", x, ", ", y, ", ", z, ")");
    const double length = std::hypot(x, y, z);
    if (!(std::abs(length - 1) <= length_tolerance)) {
        fail("a mount's up is a unit vector, and this one is ", length, " long; for angles, use Mount::from_angles");
    }
    for (double& part : mount.up) part /= length;
    return mount;
}

Mount Mount::from_angles(double height, double pitch, double roll) {
    if (!(std::abs(pitch) <= 90)) fail("a mount's pitch is from -90 to 90 degrees, not ", pitch);
    if (!(std::abs(roll) <= 360)) fail("a mount's roll is from -360 to 360 degrees, not ", roll);
    const double down = pitch * M_PI / 180, right = roll * M_PI / 180;
    return checked({height, {-std::sin(right) * std::cos(down), -std::cos(right) * std::cos(down), -std::sin(down)}});
}

}  // namespace wordepth
