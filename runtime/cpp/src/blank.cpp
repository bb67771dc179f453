// Tells a frame with nothing to see, for which the network would still make up a room.
#include <algorithm>

#include "frames.hpp"

namespace wordepth {
namespace {

// The frame is 8 by 8 cells, and each cell's brightness is the mean of 32 by 32 pixels, which averages noise away.
constexpr int cells = 8, samples = 32;
// Left out at each end, so that a time stamp or a leak of light at one corner does not pass for a scene.
constexpr std::size_t outlying_cells = 4;
// Between the darkest and the brightest of the other cells, in levels out of 255.
constexpr double least_contrast = 1.5;

std::int64_t sampled(int index, std::int64_t side) {
    return centre_of(index, cells * samples, side);
}

double cell_brightness(const ImageView& frame, const Format& format, int cell_row, int cell_column) {
    const std::size_t channels = format.subsampled ? 1 : static_cast<std::size_t>(format.channels);
    std::array<int, 4> sums{};
    for (int row = cell_row * samples; row < (cell_row + 1) * samples; ++row) {
        const std::uint8_t* pixels = row_of(frame, sampled(row, frame.height)) + format.luma_byte;
        for (int column = cell_column * samples; column < (cell_column + 1) * samples; ++column) {
            const std::uint8_t* pixel = pixels + sampled(column, frame.width) * format.step;
            for (std::size_t channel = 0; channel < channels; ++channel) sums[channel] += pixel[channel];
        }
    }
    double brightness = 0;
    for (std::size_t channel = 0; channel < channels; ++channel) {
        const float* rgb = &format.colour[3 * channel];
        brightness += sums[channel] * ((static_cast<double>(rgb[0]) + rgb[1] + rgb[2]) / 3);
    }
    return brightness / (samples * samples);
}

}  // namespace

bool is_blank(const ImageView& frame) {
    checked_size(frame);
    std::array<double, cells * cells> levels;
    int cell = 0;
    for (double& level : levels) {
        level = cell_brightness(frame, format_of(frame.encoding), cell / cells, cell % cells);
        ++cell;
    }
    std::sort(levels.begin(), levels.end());
    return levels[levels.size() - 1 - outlying_cells] - levels[outlying_cells] < least_contrast;
}

}  // namespace wordepth
