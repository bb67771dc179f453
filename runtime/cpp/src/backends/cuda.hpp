// Memory, streams and CUDA graphs on the first visible GPU. Nothing here knows of TensorRT.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>

namespace wordepth::cuda {

/// Something of CUDA's, which is released with its last copy.
using Handle = std::shared_ptr<void>;

/// Makes the GPU current on this thread, whichever it is, while the result lives. All that follows needs it.
Handle use_gpu();

Handle device_memory(std::size_t bytes);
Handle pinned_memory(std::size_t bytes);
Handle new_stream();
Handle new_event();

/// Either side may be on the device or on the host. The target's rows have no padding.
void copy_rows(void* target, const void* source, std::size_t source_step, std::size_t row_bytes, std::size_t rows,
               void* stream);
void copy(void* target, const void* source, std::size_t bytes, void* stream);

/// What is put on `stream` from now on runs after what is on `earlier` now.
void run_after(void* stream, void* earlier, void* event);
void synchronize(void* stream);

/// Records what `enqueue` puts on the stream as a CUDA graph, without running it.
Handle capture(void* stream, const std::function<void()>& enqueue);
void replay(void* graph, void* stream);

}  // namespace wordepth::cuda
