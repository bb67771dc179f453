#include "job.hpp"

#include <algorithm>
#include <cmath>

#include "camera.hpp"
#include "errors.hpp"
#include "frames.hpp"

namespace wordepth {
namespace {

// In the order of the sampler's `doubt`, which is also their precedence.
constexpr std::array<const char*, 3> doubt_reasons{"the lens is covered", "the frame is turned",
                                                   "the scene is outdoors"};

std::optional<std::string> doubt_of(const float* scores) {
    for (const char* reason : doubt_reasons) {
        if (*scores++ > 0) return reason;
    }
    return std::nullopt;
}

}  // namespace

Job::Job(const Bundle& bundle, const Choice& chosen, std::vector<Shot> shots, DepthSize size)
    : bundle_(bundle),
      chosen_(chosen),
      shots_(std::move(shots)),
      frame_size_(checked_size(shots_.front().frame)),
      depth_size_(size == DepthSize::working ? fitted(frame_size_, bundle.manifest().grid) : frame_size_) {
    for (const Shot& shot : shots_) {
        if (const Size other = checked_size(shot.frame); other != frame_size_) {
            fail("the frames of a batch have one size, not ", frame_size_, " and ", other);
        }
        if (shot.frame.encoding != shots_.front().frame.encoding) fail("the frames of a batch have one encoding");
    }
}

std::vector<Intrinsics> Job::depth_intrinsics() const {
    std::vector<Intrinsics> intrinsics;
    for (const Shot& shot : shots_) intrinsics.push_back(resized(shot.intrinsics, frame_size_, depth_size_));
    return intrinsics;
}

std::vector<std::optional<std::string>> Job::run(DepthBuffer depth, float* error, CallersStream stream) const {
    check(depth, stream.has_value());
    const Summaries summaries = infer(depth.data, error, stream);
    // An overflow could pass for a limit of the range in the depth itself. It shows in the mean.
    const bool finite = all_finite(summaries.mean_log_depth) && all_finite(summaries.doubt);
    const std::size_t area = area_of(depth_size_), rows = static_cast<std::size_t>(depth_size_.height);
    const std::size_t row_bytes = area / rows * sizeof(float);

    std::vector<std::optional<std::string>> doubts;
    for (std::size_t index = 0; index < shots_.size(); ++index) {
        const Shot& shot = shots_[index];
        doubts.push_back(shows_nothing(shot.frame, stream.has_value())
                             ? "the frame is blank"
                             : doubt_of(&summaries.doubt[index * doubt_reasons.size()]));
        const bool spoilt = !finite || (doubts.back() && !shot.ignore_doubt);
        if (!spoilt && !shot.mask && bundle_.manifest().format_version != 1) continue;
        float* metres = depth.data + index * area;
        if (stream) {
            std::vector<float> on_host(area);
            chosen_.runner->copy_rows(on_host.data(), metres, row_bytes, row_bytes, rows);
            remove_readings(shot, spoilt, on_host.data(), nullptr);
            chosen_.runner->copy_rows(metres, on_host.data(), row_bytes, row_bytes, rows);
        } else {
            remove_readings(shot, spoilt, metres, error ? error + index * area : nullptr);
        }
    }
    if (!finite) {
        const bool half = bundle_.graphs_for(chosen_.backend).precision == "fp16";
        fail("the network's output for this frame is not finite", half ? "; an FP32 bundle has more range" : "");
    }
    if (error && !bundle_.manifest().robot) {
        // No bound, and NaN stays NaN.
        std::transform(depth.data, depth.data + depth.count, error, [](float metres) { return metres * INFINITY; });
    }
    return doubts;
}

void Job::check(DepthBuffer depth, bool on_device) const {
    if (depth.data == nullptr) fail("the depth buffer is a null pointer");
    if (const std::size_t needed = shots_.size() * area_of(depth_size_); depth.count != needed) {
        fail("the depth buffer holds ", depth.count, " floats, and ", shots_.size(), " of ", depth_size_, " take ",
             needed);
    }
    if (!on_device) return;
    if (chosen_.backend != Backend::tensorrt) {
        fail("predict_on_device needs the tensorrt back end, and this estimator runs ", name_of(chosen_.backend));
    }
    if (const Format& format = format_of(shots_.front().frame.encoding); format.subsampled) {
        fail("a frame with the encoding ", format.name, " is rearranged on the host; give predict_on_device an ",
             "RGB or mono frame, or give predict the frame in host memory");
    }
}

Job::Summaries Job::infer(float* depth, float* error, CallersStream stream) const {
    const Manifest& manifest = bundle_.manifest();
    Summaries summaries{std::vector<float>(shots_.size(), NAN),
                        std::vector<float>(shots_.size() * doubt_reasons.size(), manifest.robot ? NAN : 0)};
    // A CPU gains nothing from a batch, and INT8 would give its frames one range, so each would change the rest.
    const bool on_gpu = chosen_.backend != Backend::cpu;
    const std::size_t batch = on_gpu ? shots_.size() : 1;
    const auto count = static_cast<std::int64_t>(batch);
    const Shape maps{count, depth_size_.height, depth_size_.width};
    for (std::size_t first = 0; first < shots_.size(); first += batch) {
        const std::size_t start = first * area_of(depth_size_);
        Targets targets{{"depth", {depth + start, maps}},
                        {"mean_log_depth", {&summaries.mean_log_depth[first], {count}}}};
        if (manifest.robot)
            targets["doubt"] = {&summaries.doubt[first * doubt_reasons.size()], {count, doubt_reasons.size()}};
        if (manifest.robot && error) targets["error"] = {error + start, maps};
        const std::vector<Shot> part(&shots_[first], &shots_[first] + batch);
        chosen_.runner->infer(graph_inputs(part, depth_size_, manifest, on_gpu), targets, stream);
    }
    return summaries;
}

bool Job::shows_nothing(const ImageView& frame, bool on_device) const {
    if (!on_device) return is_blank(frame);
    if (bundle_.manifest().robot) return false;  // The network's word spares a download.
    std::vector<std::uint8_t> pixels(packed_bytes(frame));
    const auto rows = static_cast<std::size_t>(frame.height);
    const std::size_t row_bytes = pixels.size() / rows;
    chosen_.runner->copy_rows(pixels.data(), frame.pixels, static_cast<std::size_t>(frame.row_bytes), row_bytes, rows);
    return is_blank({pixels.data(), frame.width, frame.height, row_bytes, frame.encoding});
}

void Job::remove_readings(const Shot& shot, bool all, float* depth, float* error) const {
    const Manifest& manifest = bundle_.manifest();
    const std::size_t area = area_of(depth_size_);
    // Format 1's graphs clamp depth to their range, where it only means "this far or beyond".
    if (manifest.format_version == 1) {
        const auto nearest = static_cast<float>(manifest.nearest), farthest = static_cast<float>(manifest.farthest);
        std::replace_if(
            depth, depth + area, [=](float metres) { return metres <= nearest || metres >= farthest; }, NAN);
    }
    for (float* map : {depth, error}) {
        if (map == nullptr) continue;
        if (all) std::fill_n(map, area, NAN);
        if (all || !shot.mask) continue;
        std::vector<std::int64_t> columns;
        for (int column = 0; column < depth_size_.width; ++column) {
            columns.push_back(centre_of(column, depth_size_.width, frame_size_.width));
        }
        for (int row = 0; row < depth_size_.height; ++row) {
            const std::uint8_t* masked = row_of(*shot.mask, centre_of(row, depth_size_.height, frame_size_.height));
            for (const std::int64_t column : columns) {
                if (masked[column] != 0) *map = NAN;
                ++map;
            }
        }
    }
}

}  // namespace wordepth
