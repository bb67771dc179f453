// One TensorRT engine. Only engine.cpp sees TensorRT's own types.
#pragma once

#include "tensors.hpp"

namespace wordepth {

/// The major, minor, patch and build numbers of the library that is loaded.
std::vector<int> tensorrt_version();

/// An engine's state for one set of shapes.
class EngineContext {
public:
    virtual ~EngineContext() = default;

    virtual void set_shape(const std::string& input, const Shape& shape) = 0;
    virtual void set_address(const std::string& tensor, void* address) = 0;
    /// Known once every input has its shape, and each that decides shapes its address.
    virtual Shape shape(const std::string& output) = 0;
    virtual void enqueue(void* stream) = 0;
};

struct EngineTensor {
    std::string name;
    std::size_t element_bytes;
    /// Such an input is read from the host.
    bool decides_shapes;
};

class Engine {
public:
    virtual ~Engine() = default;

    /// `scratch` is device memory of at least `scratch_bytes`.
    virtual std::unique_ptr<EngineContext> new_context(void* scratch, std::size_t bytes) = 0;

    std::vector<EngineTensor> inputs;
    std::vector<EngineTensor> outputs;
    std::size_t scratch_bytes = 0;
};

std::unique_ptr<Engine> load_engine(const std::string& graph, std::string_view plan);

}  // namespace wordepth
