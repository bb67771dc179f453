#include "tensors.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "frames.hpp"

namespace wordepth {

std::size_t Tensor::bytes() const {
    return element_count(shape) * (std::holds_alternative<Frames>(values) ? 1 : 4);
}

void Tensor::write_to(void* target) const {
    if (const auto* frames = std::get_if<Frames>(&values)) return pack(*frames, static_cast<std::uint8_t*>(target));
    std::visit([&](const auto& numbers) { std::memcpy(target, numbers.data(), bytes()); }, values);
}

std::size_t element_count(const Shape& shape) {
    std::size_t count = 1;
    for (const std::int64_t side : shape) count *= static_cast<std::size_t>(side);
    return count;
}

bool all_finite(const std::vector<float>& values) {
    return std::all_of(values.begin(), values.end(), [](float value) { return std::isfinite(value); });
}

}  // namespace wordepth
