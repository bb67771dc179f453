// ONNX Runtime, on the CPU or with CUDA.
#include <onnxruntime_cxx_api.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <list>
#include <mutex>

#include "backends/runner.hpp"
#include "errors.hpp"
#include "frames.hpp"

namespace wordepth {
namespace {

using Values = std::map<std::string, Ort::Value>;

/// 0 leaves the choice to ONNX Runtime, which counts the machine's cores even if this process may not use them.
int default_threads() {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0) return 0;
    return CPU_COUNT(&allowed) < sysconf(_SC_NPROCESSORS_ONLN) ? CPU_COUNT(&allowed) : 0;
}

Ort::Env quiet_environment() {
    Ort::Env environment(ORT_LOGGING_LEVEL_FATAL, "wordepth");
    environment.DisableTelemetryEvents();
    return environment;
}

void use_cuda(Ort::SessionOptions& options) {
    const auto providers = Ort::GetAvailableProviders();
    if (std::count(providers.begin(), providers.end(), "CUDAExecutionProvider") == 0) {
        throw Unavailable("this ONNX Runtime has no CUDA; run `make cpp ONNXRUNTIME=<a GPU build's folder>`");
    }
    try {
        const OrtApi& api = Ort::GetApi();
        OrtCUDAProviderOptionsV2* cuda = nullptr;
        Ort::ThrowOnError(api.CreateCUDAProviderOptions(&cuda));
        const std::shared_ptr<OrtCUDAProviderOptionsV2> owned(cuda, api.ReleaseCUDAProviderOptions);
        // The fits to the floor and to points need all of FP32's digits.
        const char *key = "use_tf32", *value = "0";
        Ort::ThrowOnError(api.UpdateCUDAProviderOptions(cuda, &key, &value, 1));
        options.AppendExecutionProvider_CUDA_V2(*cuda);
    } catch (const Ort::Exception& error) {
        throw Unavailable(
            joined("ONNX Runtime could not start CUDA; check its CUDA and cuDNN libraries: ", error.what()));
    }
}

Ort::SessionOptions session_options(Backend device, int threads) {
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(threads != 0 ? threads : default_threads());
    options.SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);  // Failures come as exceptions.
    // Each session has its own threads. Spinning between calls, they would take the cores from the next session.
    options.AddConfigEntry("session.force_spinning_stop", "1");
    // On a CPU, this fusion takes several times as long as the two operators that it replaces.
    options.AddConfigEntry("optimization.disable_specified_optimizers", "SkipLayerNormFusion");
    // It would keep a plan for every frame size that it has ever seen.
    options.DisableMemPattern();
    if (device == Backend::cuda) use_cuda(options);
    return options;
}

template <class Element>
Ort::Value view_of(const Element* data, const Shape& shape) {
    const auto host = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
    return Ort::Value::CreateTensor(host, const_cast<Element*>(data), element_count(shape), shape.data(), shape.size());
}

class Graph {
public:
    Graph(const Ort::Env& environment, const std::filesystem::path& path, const Ort::SessionOptions& options)
        : session_(explained("ONNX Runtime cannot load " + path.string(),
                             [&] { return Ort::Session(environment, path.c_str(), options); })) {
        const Ort::AllocatorWithDefaultOptions allocator;
        for (std::size_t index = 0; index < session_.GetInputCount(); ++index) {
            inputs_.emplace_back(session_.GetInputNameAllocated(index, allocator).get());
        }
        for (std::size_t index = 0; index < session_.GetOutputCount(); ++index) {
            outputs_.emplace_back(session_.GetOutputNameAllocated(index, allocator).get());
        }
    }

    /// An output that is already among `values` is written there. The others are made in `memory`, and added.
    void run(Values& values, const Ort::MemoryInfo& memory) {
        Ort::IoBinding binding(session_);
        for (const std::string& name : inputs_) {
            if (values.count(name) == 0) fail("a graph of this bundle takes ", name, ", which nothing gives");
            binding.BindInput(name.c_str(), values.at(name));
        }
        for (const std::string& name : outputs_) {
            if (values.count(name) != 0) {
                binding.BindOutput(name.c_str(), values.at(name));
            } else {
                binding.BindOutput(name.c_str(), memory);
            }
        }
        Ort::RunOptions options;
        options.SetRunLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);
        binding.SynchronizeInputs();
        session_.Run(options, binding);
        binding.SynchronizeOutputs();
        auto results = binding.GetOutputValues();
        for (std::size_t index = 0; index < outputs_.size(); ++index) {
            values.emplace(outputs_[index], std::move(results[index]));
        }
    }

private:
    Ort::Session session_;
    std::vector<std::string> inputs_;
    std::vector<std::string> outputs_;
};

/// Room for frames that have to be packed. There are as many buffers as there have been calls at once.
class StagingPool {
public:
    class Loan {
    public:
        explicit Loan(StagingPool& pool) : pool_(pool) {
            const std::lock_guard lock(pool_.lock_);
            if (pool_.idle_.empty()) pool_.idle_.emplace_back();
            held_.splice(held_.begin(), pool_.idle_, pool_.idle_.begin());
        }

        ~Loan() {
            const std::lock_guard lock(pool_.lock_);
            pool_.idle_.splice(pool_.idle_.begin(), held_);
        }

        Ort::Value view(const Tensor& tensor) {
            const auto* frames = std::get_if<Tensor::Frames>(&tensor.values);
            if (const auto* floats = std::get_if<std::vector<float>>(&tensor.values)) {
                return view_of(floats->data(), tensor.shape);
            }
            if (!frames) return view_of(std::get<std::vector<std::int32_t>>(tensor.values).data(), tensor.shape);
            if (frames->size() == 1 && is_packed(frames->front())) {
                return view_of(row_of(frames->front(), 0), tensor.shape);
            }
            auto& buffer = held_.front();
            if (buffer.size() < tensor.bytes()) buffer = std::vector<std::uint8_t>(tensor.bytes());
            tensor.write_to(buffer.data());
            return view_of(buffer.data(), tensor.shape);
        }

    private:
        StagingPool& pool_;
        std::list<std::vector<std::uint8_t>> held_;
    };

private:
    std::mutex lock_;
    std::list<std::vector<std::uint8_t>> idle_;
};

class OnnxRuntimeRunner : public Runner {
public:
    OnnxRuntimeRunner(const Bundle& bundle, Backend device, int threads)
        : bundle_(bundle),
          options_(session_options(device, threads)),
          device_memory_(device == Backend::cuda ? "Cuda" : "Cpu", OrtDeviceAllocator, 0, OrtMemTypeDefault),
          sampler_(environment_, bundle.graph_path("sampler" + bundle.graphs_for(device).suffix), options_),
          decoder_(environment_, bundle.graph_path("decoder" + bundle.graphs_for(device).suffix), options_) {}

    void encode(const Tensors& inputs, const Targets& targets) override {
        if (!text_) text_.emplace(environment_, bundle_.graph_path("text_vae"), options_);
        explained("ONNX Runtime failed on the caption", [&] { run({&*text_}, inputs, targets); });
    }

    void infer(const Tensors& inputs, const Targets& targets, CallersStream) override {
        explained("ONNX Runtime failed on the frame", [&] { run({&sampler_, &decoder_}, inputs, targets); });
    }

private:
    void run(std::initializer_list<Graph*> graphs, const Tensors& inputs, const Targets& targets) {
        StagingPool::Loan staging(staging_);
        Values values;
        for (const auto& [name, tensor] : inputs) values.emplace(name, staging.view(tensor));
        for (const auto& [name, target] : targets) values.emplace(name, view_of(target.data, target.shape));
        for (Graph* graph : graphs) graph->run(values, device_memory_);
    }

    const Bundle& bundle_;
    const Ort::Env environment_ = quiet_environment();
    const Ort::SessionOptions options_;
    const Ort::MemoryInfo device_memory_;
    Graph sampler_;
    Graph decoder_;
    std::optional<Graph> text_;
    StagingPool staging_;
};

}  // namespace

std::unique_ptr<Runner> open_onnx_runtime(const Bundle& bundle, Backend device, int threads) {
    return std::make_unique<OnnxRuntimeRunner>(bundle, device, threads);
}

}  // namespace wordepth
