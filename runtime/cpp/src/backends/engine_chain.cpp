#include "backends/engine_chain.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "errors.hpp"
#include "frames.hpp"

namespace wordepth {
namespace {

// Holds any caption's tokens. Freeing CUDA memory stalls every stream, so a longer caption must not cause it.
constexpr std::size_t least_buffer_bytes = 4096;

const std::vector<std::int32_t>& values_of(const Tensor& tensor) {
    return std::get<std::vector<std::int32_t>>(tensor.values);
}

}  // namespace

bool EngineChain::Buffer::reserve(std::size_t needed, cuda::Handle (*allocate)(std::size_t)) {
    if (memory && needed <= bytes) return false;
    const std::size_t capacity = std::max(needed, least_buffer_bytes);
    memory = allocate(capacity);
    bytes = capacity;
    return true;
}

EngineChain::EngineChain(std::vector<std::unique_ptr<Engine>> engines, std::size_t cuda_graphs)
    : engines_(std::move(engines)), cuda_graphs_(cuda_graphs) {
    std::size_t scratch_bytes = 0;
    for (const auto& engine : engines_) scratch_bytes = std::max(scratch_bytes, engine->scratch_bytes);
    scratch_.reserve(scratch_bytes, cuda::device_memory);
}

void EngineChain::run(const Tensors& inputs, const Targets& targets, CallersStream callers) {
    bind(inputs);
    const auto& bound = bindings_.front().bytes;
    for (const auto& [name, target] : targets) {
        if (bound.count(name) == 0 || bytes(name) != element_count(target.shape) * sizeof(float)) {
            fail("no engine of this bundle gives ", name, " of the right size");
        }
    }
    if (callers) cuda::run_after(stream(), *callers, callers_work_.get());
    for (const auto& [name, tensor] : inputs) {
        if (bound.count(name) != 0) upload(name, tensor, callers.has_value());
    }
    enqueue();
    for (const auto& [name, target] : targets) {
        cuda::copy(callers ? target.data : on_host(name), on_device(name), bytes(name), stream());
    }
    cuda::synchronize(stream());
    if (callers) return;
    for (const auto& [name, target] : targets) std::memcpy(target.data, on_host(name), bytes(name));
}

void EngineChain::bind(const Tensors& inputs) {
    // After a call that failed half-way, the stream may still be using the buffers.
    cuda::synchronize(stream());
    const Shape key = key_of(inputs);
    const auto known = std::find_if(bindings_.begin(), bindings_.end(), [&](const auto& b) { return b.key == key; });
    if (known != bindings_.end()) {
        bindings_.splice(bindings_.begin(), bindings_, known);
    } else {
        Binding binding = spare_binding();
        binding.key = key;
        set_shapes(binding, inputs);
        set_addresses(binding);
        bindings_.push_front(std::move(binding));
    }
}

void EngineChain::upload(const std::string& name, const Tensor& tensor, bool from_device) {
    const auto* frames = std::get_if<Tensor::Frames>(&tensor.values);
    if (!frames || !from_device) {
        tensor.write_to(on_host(name));
        return cuda::copy(on_device(name), on_host(name), bytes(name), stream());
    }
    // A CUDA graph fixes its addresses, so the caller's memory is copied through the chain's own.
    auto* target = static_cast<std::uint8_t*>(on_device(name));
    for (const ImageView& frame : *frames) {
        const auto rows = static_cast<std::size_t>(frame.height);
        cuda::copy_rows(target, frame.pixels, static_cast<std::size_t>(frame.row_bytes), packed_bytes(frame) / rows,
                        rows, stream());
        target += packed_bytes(frame);
    }
}

void EngineChain::enqueue() {
    Binding& binding = bindings_.front();
    if (binding.cuda_graph) return cuda::replay(binding.cuda_graph.get(), stream());
    const auto enqueue_engines = [&] {
        for (const auto& context : binding.contexts) context->enqueue(stream());
    };
    // The first run at a new shape does set-up work that cannot be captured.
    enqueue_engines();
    if (std::exchange(binding.has_run, true) || cuda_graphs_ == 0) return;
    cuda::synchronize(stream());
    try {
        binding.cuda_graph = cuda::capture(stream(), enqueue_engines);
    } catch (const Error& error) {
        capture_failure_ = error.what();
    }
}

void* EngineChain::on_host(const std::string& name) {
    pinned_[name].reserve(bytes(name), cuda::pinned_memory);
    return pinned_[name].memory.get();
}

Shape EngineChain::key_of(const Tensors& inputs) const {
    Shape key;
    for (const auto& engine : engines_) {
        for (const EngineTensor& input : engine->inputs) {
            const auto given = inputs.find(input.name);
            if (given == inputs.end()) continue;
            key.insert(key.end(), given->second.shape.begin(), given->second.shape.end());
            if (!input.decides_shapes) continue;
            for (const std::int32_t value : values_of(given->second)) key.push_back(value);
        }
    }
    return key;
}

EngineChain::Binding EngineChain::spare_binding() {
    Binding binding;
    if (bindings_.size() >= std::max<std::size_t>(cuda_graphs_, 1)) {
        binding.contexts = std::move(bindings_.back().contexts);
        bindings_.pop_back();
        return binding;
    }
    for (const auto& engine : engines_) {
        binding.contexts.push_back(engine->new_context(scratch_.memory.get(), scratch_.bytes));
    }
    return binding;
}

void EngineChain::set_shapes(Binding& binding, const Tensors& inputs) {
    std::map<std::string, Shape> shapes;
    for (const auto& [name, tensor] : inputs) {
        shapes[name] = tensor.shape;
    }
    for (std::size_t index = 0; index < engines_.size(); ++index) {
        EngineContext& context = *binding.contexts[index];
        for (const auto& [name, element_bytes, decides_shapes] : engines_[index]->inputs) {
            if (shapes.count(name) == 0) fail("an engine of this bundle takes ", name, ", which nothing gives");
            const std::size_t needed = element_count(shapes[name]) * element_bytes;
            if (inputs.count(name) != 0 && inputs.at(name).bytes() != needed) {
                fail("an engine of this bundle takes ", name, " with another type");
            }
            if (decides_shapes) {
                context.set_address(
                    name, binding.shape_values.emplace(name, values_of(inputs.at(name))).first->second.data());
            } else {
                context.set_shape(name, shapes[name]);
                binding.bytes[name] = needed;
            }
        }
        for (const EngineTensor& output : engines_[index]->outputs) {
            shapes[output.name] = context.shape(output.name);
            // With fusions broken, inner tensors are outputs, and two engines may each have one of the same name.
            auto& needed = binding.bytes[output.name];
            needed = std::max(needed, element_count(shapes[output.name]) * output.element_bytes);
        }
    }
}

void EngineChain::set_addresses(Binding& binding) {
    for (const auto& [name, needed] : binding.bytes) {
        // The other bindings hold the old address.
        if (device_[name].reserve(needed, cuda::device_memory)) bindings_.clear();
    }
    for (std::size_t index = 0; index < engines_.size(); ++index) {
        for (const EngineTensor& input : engines_[index]->inputs) {
            if (!input.decides_shapes) binding.contexts[index]->set_address(input.name, on_device(input.name));
        }
        for (const EngineTensor& output : engines_[index]->outputs) {
            binding.contexts[index]->set_address(output.name, on_device(output.name));
        }
    }
}

}  // namespace wordepth
