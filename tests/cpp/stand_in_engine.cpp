#include <onnxruntime_cxx_api.h>

#include <cstdlib>
#include <cstring>

#include "backends/engine.hpp"
#include "stand_in.hpp"

namespace wordepth {
namespace {

class StandInEngine : public Engine {
public:
    StandInEngine(const std::string& name, std::string_view plan)
        : graph(name), session(environment, plan.data(), plan.size(), Ort::SessionOptions()) {
        const Ort::AllocatorWithDefaultOptions allocator;
        for (std::size_t index = 0; index < session.GetInputCount(); ++index) {
            const std::string input = session.GetInputNameAllocated(index, allocator).get();
            inputs.push_back({input, input == "frame" ? 1u : 4u, input == "size"});
            types[input] = session.GetInputTypeInfo(index).GetTensorTypeAndShapeInfo().GetElementType();
        }
        for (std::size_t index = 0; index < session.GetOutputCount(); ++index) {
            outputs.push_back({session.GetOutputNameAllocated(index, allocator).get(), sizeof(float), false});
            declared_shapes[outputs.back().name] =
                session.GetOutputTypeInfo(index).GetTensorTypeAndShapeInfo().GetShape();
        }
        scratch_bytes = plan.size() / 1000;
        stand_in::log("load " + graph);
    }

    std::unique_ptr<EngineContext> new_context(void* scratch, std::size_t bytes) override;

    const std::string graph;
    const Ort::Env environment{ORT_LOGGING_LEVEL_FATAL};
    Ort::Session session;
    std::map<std::string, ONNXTensorElementDataType> types;
    std::map<std::string, Shape> declared_shapes;
};

class StandInContext : public EngineContext {
public:
    StandInContext(StandInEngine& engine, void* scratch) : engine_(engine), scratch_(scratch) {}

    void set_shape(const std::string& input, const Shape& shape) override {
        shapes_[input] = shape;
        has_run_ = false;
    }

    void set_address(const std::string& tensor, void* address) override { addresses_[tensor] = address; }

    Shape shape(const std::string& output) override {
        Shape shape = engine_.declared_shapes.at(output);
        shape.front() = shapes_.at(engine_.inputs.front().name).front();
        if (output != "depth" && output != "error") return shape;
        const auto* size = static_cast<const std::int32_t*>(addresses_.at("size"));
        return {shape.front(), size[0], size[1]};
    }

    void enqueue(void* stream) override {
        if (stand_in::is_capturing(stream)) {
            stand_in::require(has_run_, "a context runs once at its shapes before it is captured");
            if (std::getenv("STAND_IN_CANNOT_CAPTURE")) throw Error("the stand-in cannot be captured");
        }
        has_run_ = true;
        stand_in::log("enqueue " + engine_.graph);
        stand_in::enqueue(stream, [this, shapes = shapes_, addresses = addresses_] {
            stand_in::require(shapes == shapes_ && addresses == addresses_, "a recorded context does not change");
            compute();
        });
    }

private:
    /// Every buffer is copied here, where AddressSanitizer sees one that is too small or has been freed.
    void compute() {
        std::memset(scratch_, 0, engine_.scratch_bytes);
        Ort::AllocatorWithDefaultOptions allocator;
        Ort::IoBinding binding(engine_.session);
        for (const EngineTensor& input : engine_.inputs) {
            const Shape sides = input.decides_shapes ? Shape{2} : shapes_.at(input.name);
            auto value = Ort::Value::CreateTensor(allocator, sides.data(), sides.size(), engine_.types[input.name]);
            std::memcpy(value.GetTensorMutableRawData(), addresses_.at(input.name),
                        element_count(sides) * input.element_bytes);
            binding.BindInput(input.name.c_str(), value);
        }
        for (const EngineTensor& output : engine_.outputs) binding.BindOutput(output.name.c_str(), allocator.GetInfo());
        engine_.session.Run(Ort::RunOptions(), binding);
        const auto values = binding.GetOutputValues();
        for (std::size_t index = 0; index < values.size(); ++index) {
            std::memcpy(addresses_.at(engine_.outputs[index].name), values[index].GetTensorRawData(),
                        values[index].GetTensorTypeAndShapeInfo().GetElementCount() * sizeof(float));
        }
    }

    StandInEngine& engine_;
    void* scratch_;
    std::map<std::string, Shape> shapes_;
    std::map<std::string, void*> addresses_;
    bool has_run_ = false;
};

std::unique_ptr<EngineContext> StandInEngine::new_context(void* scratch, std::size_t bytes) {
    stand_in::require(bytes >= scratch_bytes, "a context has enough scratch memory");
    return std::make_unique<StandInContext>(*this, scratch);
}

}  // namespace

std::vector<int> tensorrt_version() {
    return {10, 3, 0, 26};
}

std::unique_ptr<Engine> load_engine(const std::string& graph, std::string_view plan) {
    return std::make_unique<StandInEngine>(graph, plan);
}

}  // namespace wordepth
