// What the estimator asks of a back end.
#pragma once

#include "bundle.hpp"
#include "tensors.hpp"

namespace wordepth {

/// A caller's `cudaStream_t`, given when the frames and the targets may be in GPU memory.
using CallersStream = std::optional<void*>;

/// Feeds each graph the tensors that it declares, out of `inputs` and the outputs so far, and fills `targets`.
class Runner {
public:
    virtual ~Runner() = default;

    /// Runs the text graph, loading it on the first call. Calls come one at a time.
    virtual void encode(const Tensors& inputs, const Targets& targets) = 0;
    /// Runs the sampler and then the decoder. Only TensorRT is ever given a stream.
    virtual void infer(const Tensors& inputs, const Targets& targets, CallersStream stream) = 0;

    /// Copies between the host's memory and the GPU's, after an `infer` with a stream. The target has no padding.
    virtual void copy_rows(void* /*target*/, const void* /*source*/, std::size_t /*source_step*/,
                           std::size_t /*row_bytes*/, std::size_t /*rows*/) {}
    /// The frame size to run once at the start, which would otherwise slow the camera's first frame.
    virtual std::optional<Size> warm_up_size() const { return std::nullopt; }
    virtual std::optional<std::string> warning() const { return std::nullopt; }
};

/// Each throws `Unavailable` if this build or machine lacks what it needs.
std::unique_ptr<Runner> open_onnx_runtime(const Bundle& bundle, Backend device, int threads);
std::unique_ptr<Runner> open_tensorrt(const Bundle& bundle, const std::string& gpu);

}  // namespace wordepth
