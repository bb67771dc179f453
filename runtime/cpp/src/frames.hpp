// Checks a caller's frame, lays it out as the sampler's bytes, and says how those become RGB.
#pragma once

#include <array>

#include "wordepth/wordepth.hpp"

namespace wordepth {

struct Format {
    Encoding encoding;
    const char* name;
    /// Bytes from one pixel to the next in the caller's rows.
    int step;
    /// Bytes in each pixel that the sampler takes.
    int channels;
    /// Pixels that share their chroma are rearranged on the host. The sampler reads all others as they lie.
    bool subsampled;
    /// Where a subsampled pixel keeps its Y.
    int luma_byte;
    /// What each channel adds to red, green and blue, and then a constant. The sampler's graph applies it.
    std::array<float, 15> colour;
};

const Format& format_of(Encoding encoding);

bool is_within_limits(std::int64_t width, std::int64_t height);
Size checked_size(std::int64_t width, std::int64_t height);
/// The frame's size, after checking all that can be checked of it. What follows takes only checked frames.
Size checked_size(const ImageView& frame);

inline std::size_t area_of(Size size) {
    return static_cast<std::size_t>(size.width) * static_cast<std::size_t>(size.height);
}

/// The pixel, of `side`, at the centre of one of `parts` equal parts.
inline std::int64_t centre_of(std::int64_t part, std::int64_t parts, std::int64_t side) {
    return (2 * part + 1) * side / (2 * parts);
}

inline const std::uint8_t* row_of(const ImageView& frame, std::int64_t row) {
    return static_cast<const std::uint8_t*>(frame.pixels) + row * frame.row_bytes;
}

std::size_t packed_bytes(const ImageView& frame);
bool is_packed(const ImageView& frame);
/// Writes the frames one after another, as the sampler's N x H x W x C bytes.
void pack(const std::vector<ImageView>& frames, std::uint8_t* target);

}  // namespace wordepth
