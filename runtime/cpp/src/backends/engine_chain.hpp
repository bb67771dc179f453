// Runs engines one after another on one stream.
#pragma once

#include <list>

#include "backends/cuda.hpp"
#include "backends/engine.hpp"
#include "backends/runner.hpp"

namespace wordepth {

/// Tensors of the same name share a buffer, so one engine's outputs reach the next without leaving the device.
/// Buffers only ever grow. One thread at a time may use a chain, within `cuda::use_gpu`.
class EngineChain {
public:
    /// Up to `cuda_graphs` sets of shapes keep a CUDA graph.
    EngineChain(std::vector<std::unique_ptr<Engine>> engines, std::size_t cuda_graphs);

    /// Returns when the targets are filled.
    void run(const Tensors& inputs, const Targets& targets, CallersStream callers);

    void* stream() const { return stream_.get(); }
    /// Why the engines run without a CUDA graph, if they do.
    const std::optional<std::string>& capture_failure() const { return capture_failure_; }

private:
    struct Buffer {
        cuda::Handle memory;
        std::size_t bytes = 0;

        /// Says whether the memory has moved.
        bool reserve(std::size_t needed, cuda::Handle (*allocate)(std::size_t));
    };

    /// The chain set up for one set of shapes. A CUDA graph records its contexts' state, so each has its own.
    struct Binding {
        Shape key;
        std::vector<std::unique_ptr<EngineContext>> contexts;
        std::map<std::string, std::vector<std::int32_t>> shape_values;
        std::map<std::string, std::size_t> bytes;
        bool has_run = false;
        cuda::Handle cuda_graph;
    };

    void* on_device(const std::string& name) const { return device_.at(name).memory.get(); }
    /// Pinned memory of the tensor's size, which is the same until the next `bind`.
    void* on_host(const std::string& name);
    std::size_t bytes(const std::string& name) const { return bindings_.front().bytes.at(name); }

    void bind(const Tensors& inputs);
    void upload(const std::string& name, const Tensor& tensor, bool from_device);
    void enqueue();
    Shape key_of(const Tensors& inputs) const;
    Binding spare_binding();
    void set_shapes(Binding& binding, const Tensors& inputs);
    void set_addresses(Binding& binding);

    const std::vector<std::unique_ptr<Engine>> engines_;
    const std::size_t cuda_graphs_;
    const cuda::Handle stream_ = cuda::new_stream();
    const cuda::Handle callers_work_ = cuda::new_event();
    // One engine runs at a time, so all contexts share it.
    Buffer scratch_;
    std::map<std::string, Buffer> device_;
    std::map<std::string, Buffer> pinned_;
    // The one in use comes first, and the one used longest ago last.
    std::list<Binding> bindings_;
    std::optional<std::string> capture_failure_;
};

}  // namespace wordepth
