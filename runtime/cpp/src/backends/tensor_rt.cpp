// The TensorRT back end. It only loads engines: `wordepth build` makes and checks them.
#include <algorithm>
#include <mutex>

#include "backends/engine_cache.hpp"
#include "backends/engine_chain.hpp"
#include "backends/runner.hpp"
#include "errors.hpp"

namespace wordepth {
namespace {

// Sets of shapes that keep a CUDA graph. A robot has one for each camera, or two if only some frames come with points.
constexpr std::size_t frame_cuda_graphs = 6;

/// Frames and text have a chain each, and so a stream each: a new caption never holds up a frame.
class TensorRtRunner : public Runner {
public:
    TensorRtRunner(const Bundle& bundle, const std::string& gpu)
        : cache_(bundle, gpu, tensorrt_version()),
          sampler_(cache_.record("sampler")),
          decoder_(cache_.record("decoder")),
          text_vae_(bundle.manifest().text_graph ? std::optional(cache_.record("text_vae")) : std::nullopt) {
        const auto current = cuda::use_gpu();
        std::vector<std::unique_ptr<Engine>> engines;
        engines.push_back(load_engine("sampler", cache_.plan(sampler_)));
        engines.push_back(load_engine("decoder", cache_.plan(decoder_)));
        frames_.emplace(std::move(engines), frame_cuda_graphs);
    }

    void encode(const Tensors& inputs, const Targets& targets) override {
        const auto current = cuda::use_gpu();
        if (!text_) {
            std::vector<std::unique_ptr<Engine>> engines;
            engines.push_back(load_engine("text_vae", cache_.plan(text_vae_.value())));
            text_.emplace(std::move(engines), 0);
        }
        text_->run(inputs, targets, std::nullopt);
    }

    void infer(const Tensors& inputs, const Targets& targets, CallersStream stream) override {
        check_profile(inputs, sampler_);
        check_profile(inputs, decoder_);
        const std::lock_guard lock(frames_lock_);
        const auto current = cuda::use_gpu();
        frames_->run(inputs, targets, stream);
    }

    void copy_rows(void* target, const void* source, std::size_t step, std::size_t row_bytes,
                   std::size_t rows) override {
        const std::lock_guard lock(frames_lock_);
        const auto current = cuda::use_gpu();
        cuda::copy_rows(target, source, step, row_bytes, rows, frames_->stream());
        cuda::synchronize(frames_->stream());
    }

    std::optional<Size> warm_up_size() const override { return sampler_.usual; }

    std::optional<std::string> warning() const override {
        const std::lock_guard lock(frames_lock_);
        if (!frames_->capture_failure()) return std::nullopt;
        return "Running without a CUDA graph, which is slower but gives the same depth: " + *frames_->capture_failure();
    }

private:
    void check_profile(const Tensors& inputs, const EngineRecord& engine) const {
        const Shape& frame = inputs.at("frame").shape;
        const auto& wanted = std::get<std::vector<std::int32_t>>(inputs.at("size").values);
        const std::int64_t batch = frame[0];
        const Size size{std::max(static_cast<int>(frame[2]), wanted[1]),
                        std::max(static_cast<int>(frame[1]), wanted[0])};
        if (batch <= engine.batch && size.width <= engine.largest.width && size.height <= engine.largest.height) return;
        fail("the engines take batches of up to ", engine.batch, " and frames up to ", engine.largest, ", not ", batch,
             " of ", size, "; run ", cache_.build_command(joined(" --frame ", size, " --batch ", batch)));
    }

    const EngineCache cache_;
    const EngineRecord sampler_;
    const EngineRecord decoder_;
    const std::optional<EngineRecord> text_vae_;
    mutable std::mutex frames_lock_;
    std::optional<EngineChain> frames_;
    std::optional<EngineChain> text_;
};

}  // namespace

std::unique_ptr<Runner> open_tensorrt(const Bundle& bundle, const std::string& gpu) {
    return std::make_unique<TensorRtRunner>(bundle, gpu);
}

}  // namespace wordepth
