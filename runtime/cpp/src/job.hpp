// The one path for frames: through the graphs, and then past each reason for the host to take a reading away.
#pragma once

#include "backends/choice.hpp"
#include "graph_inputs.hpp"

namespace wordepth {

class Job {
public:
    /// There is at least one shot.
    Job(const Bundle& bundle, const Choice& chosen, std::vector<Shot> shots, DepthSize size);

    Size depth_size() const { return depth_size_; }
    std::vector<Intrinsics> depth_intrinsics() const;

    /// Gives each frame's doubt. `error` is null, or host memory of the same size as `depth`.
    std::vector<std::optional<std::string>> run(DepthBuffer depth, float* error, CallersStream stream) const;

private:
    /// What the graphs say of each whole frame.
    struct Summaries {
        std::vector<float> mean_log_depth;
        std::vector<float> doubt;
    };

    void check(DepthBuffer depth, bool on_device) const;
    Summaries infer(float* depth, float* error, CallersStream stream) const;
    bool shows_nothing(const ImageView& frame, bool on_device) const;
    void remove_readings(const Shot& shot, bool all, float* depth, float* error) const;

    const Bundle& bundle_;
    const Choice& chosen_;
    const std::vector<Shot> shots_;
    const Size frame_size_;
    const Size depth_size_;
};

}  // namespace wordepth
