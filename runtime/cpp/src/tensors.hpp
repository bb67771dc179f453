// Named tensors, which are all that a back end knows of a graph's inputs and outputs.
#pragma once

#include <map>

#include "wordepth/wordepth.hpp"

namespace wordepth {

using Shape = std::vector<std::int64_t>;

/// An input. Pixels stay in the caller's rows, so that a back end packs them once, straight to where it needs them.
struct Tensor {
    /// Checked frames of one size and encoding, which stand for N x H x W x C bytes.
    using Frames = std::vector<ImageView>;

    std::variant<Frames, std::vector<std::int32_t>, std::vector<float>> values;
    Shape shape;

    std::size_t bytes() const;
    void write_to(void* target) const;
};

/// The memory that an output is written to.
struct Target {
    float* data;
    Shape shape;
};

using Tensors = std::map<std::string, Tensor>;
using Targets = std::map<std::string, Target>;

std::size_t element_count(const Shape& shape);
bool all_finite(const std::vector<float>& values);

}  // namespace wordepth
