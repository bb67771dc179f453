#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include "backends/cuda.hpp"
#include "backends/gpu.hpp"
#include "plumbing.hpp"
#include "stand_in.hpp"

namespace {

using Work = std::vector<std::function<void()>>;

struct Stream {
    Work waiting;
    std::optional<Work> recording;
};

thread_local int gpu_uses = 0;

Stream& stream_at(void* stream) {
    stand_in::require(gpu_uses > 0, "the GPU is current");
    return *static_cast<Stream*>(stream);
}

wordepth::cuda::Handle allocate(std::size_t bytes) {
    stand_in::require(gpu_uses > 0, "the GPU is current");
    stand_in::log("allocate");
    return {std::memset(std::malloc(bytes), 0xFF, bytes), std::free};
}

}  // namespace

void* stream_with(const std::function<void()>& work) {
    thread_local Stream stream;
    stream.waiting = {work};
    return &stream;
}

namespace stand_in {

void enqueue(void* stream, std::function<void()> work) {
    Stream& target = stream_at(stream);
    (target.recording ? *target.recording : target.waiting).push_back(std::move(work));
}

bool is_capturing(void* stream) {
    return stream_at(stream).recording.has_value();
}

void log(const std::string& event) {
    std::ofstream(std::getenv("STAND_IN_LOG"), std::ios::app) << event + "\n";
}

void require(bool kept, const char* rule) {
    if (kept) return;
    std::fprintf(stderr, "broken rule: %s\n", rule);
    std::abort();
}

}  // namespace stand_in

std::optional<std::string> wordepth::gpu_name() {
    return "Stand-in GPU";
}

namespace wordepth::cuda {

Handle use_gpu() {
    ++gpu_uses;
    return {nullptr, [](void*) { --gpu_uses; }};
}

Handle device_memory(std::size_t bytes) {
    return allocate(bytes);
}

Handle pinned_memory(std::size_t bytes) {
    return allocate(bytes);
}

Handle new_stream() {
    return std::make_shared<Stream>();
}

Handle new_event() {
    return nullptr;
}

void copy_rows(void* target, const void* source, std::size_t source_step, std::size_t row_bytes, std::size_t rows,
               void* stream) {
    for (std::size_t row = 0; row < rows; ++row) {
        copy(static_cast<char*>(target) + row * row_bytes, static_cast<const char*>(source) + row * source_step,
             row_bytes, stream);
    }
}

void copy(void* target, const void* source, std::size_t bytes, void* stream) {
    stand_in::enqueue(stream, [=] { std::memcpy(target, source, bytes); });
}

void run_after(void* stream, void* earlier, void*) {
    stand_in::enqueue(stream, [=] { synchronize(earlier); });
}

void synchronize(void* stream) {
    stand_in::require(!stand_in::is_capturing(stream), "nothing waits for a stream that is being captured");
    for (const auto& work : std::exchange(stream_at(stream).waiting, {})) work();
}

Handle capture(void* stream, const std::function<void()>& enqueue) {
    auto& recording = stream_at(stream).recording;
    recording.emplace();
    const Handle end_capture(nullptr, [&](void*) { recording.reset(); });
    enqueue();
    stand_in::log("capture");
    return std::make_shared<Work>(*recording);
}

void replay(void* graph, void* stream) {
    stand_in::log("replay");
    for (const auto& work : *static_cast<Work*>(graph)) stand_in::enqueue(stream, work);
}

}  // namespace wordepth::cuda
