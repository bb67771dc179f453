#include "backends/cuda.hpp"

#include <cuda_runtime_api.h>

#include "errors.hpp"

namespace wordepth::cuda {
namespace {

void check(cudaError_t status, const char* action) {
    if (status == cudaSuccess) return;
    cudaGetLastError();  // Otherwise the host program's next check would find this error.
    fail("CUDA failed to ", action, ": ", cudaGetErrorString(status));
}

cudaStream_t as_stream(void* stream) {
    return static_cast<cudaStream_t>(stream);
}

}  // namespace

Handle use_gpu() {
    int callers = 0;
    check(cudaGetDevice(&callers), "name the current GPU");
    check(cudaSetDevice(0), "use the first GPU");
    return {nullptr, [callers](void*) { cudaSetDevice(callers); }};
}

Handle device_memory(std::size_t bytes) {
    void* address = nullptr;
    check(cudaMalloc(&address, bytes), "allocate GPU memory");
    return {address, cudaFree};
}

Handle pinned_memory(std::size_t bytes) {
    void* address = nullptr;
    check(cudaMallocHost(&address, bytes), "allocate pinned memory");
    return {address, cudaFreeHost};
}

Handle new_stream() {
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
    return {stream, cudaStreamDestroy};
}

Handle new_event() {
    cudaEvent_t event = nullptr;
    check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "create an event");
    return {event, cudaEventDestroy};
}

void copy_rows(void* target, const void* source, std::size_t source_step, std::size_t row_bytes, std::size_t rows,
               void* stream) {
    check(cudaMemcpy2DAsync(target, row_bytes, source, source_step, row_bytes, rows, cudaMemcpyDefault,
                            as_stream(stream)),
          "copy a frame");
}

void copy(void* target, const void* source, std::size_t bytes, void* stream) {
    check(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDefault, as_stream(stream)), "copy a tensor");
}

void run_after(void* stream, void* earlier, void* event) {
    check(cudaEventRecord(static_cast<cudaEvent_t>(event), as_stream(earlier)), "use the caller's stream");
    check(cudaStreamWaitEvent(as_stream(stream), static_cast<cudaEvent_t>(event), 0), "wait for the caller's stream");
}

void synchronize(void* stream) {
    check(cudaStreamSynchronize(as_stream(stream)), "finish its work");
}

Handle capture(void* stream, const std::function<void()>& enqueue) {
    // In the default, global mode, CUDA calls on the application's other threads would fail meanwhile.
    check(cudaStreamBeginCapture(as_stream(stream), cudaStreamCaptureModeThreadLocal), "begin a graph");
    std::exception_ptr failure;
    try {
        enqueue();
    } catch (...) {
        failure = std::current_exception();
    }
    cudaGraph_t recording = nullptr;
    check(cudaStreamEndCapture(as_stream(stream), &recording), "record a graph");
    const Handle owned_recording(recording, cudaGraphDestroy);
    if (failure) std::rethrow_exception(failure);
    cudaGraphExec_t graph = nullptr;
    check(cudaGraphInstantiateWithFlags(&graph, recording, 0), "instantiate a graph");
    return {graph, cudaGraphExecDestroy};
}

void replay(void* graph, void* stream) {
    check(cudaGraphLaunch(static_cast<cudaGraphExec_t>(graph), as_stream(stream)), "launch a graph");
}

}  // namespace wordepth::cuda
