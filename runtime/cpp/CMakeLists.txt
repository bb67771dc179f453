cmake_minimum_required(VERSION 3.22)
project(wordepth VERSION 0.2.0 LANGUAGES CXX)

option(WORDEPTH_TENSORRT "Build the TensorRT back end" OFF)
option(WORDEPTH_WERROR "Treat warnings as errors" OFF)
option(WORDEPTH_TOOLS "Build the programs that time the library and watch its memory" OFF)
option(WORDEPTH_TESTS "Build the tests' programs, and everything else, with AddressSanitizer and UBSan" OFF)
set(WORDEPTH_INSTALL_LIBRARIES_FROM "" CACHE PATH "Install, too, the libraries that are linked from this prefix")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
# A host project's -ffast-math would remove the checks for NaN. Fused multiply-adds would round unlike Python's.
add_compile_options(-fno-fast-math -ffp-contract=off)
add_compile_options(-Wall -Wextra -Wpedantic -Wconversion -Wshadow $<$<BOOL:${WORDEPTH_WERROR}>:-Werror>)
if(WORDEPTH_TESTS)
    add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS -g1)
    add_link_options(-fsanitize=address,undefined)
endif()

include(cmake/dependencies.cmake)

# All but the back ends' ties to a GPU, which the tests replace with a stand-in.
add_library(wordepth_core OBJECT
    src/backends/choice.cpp
    src/backends/onnx_runtime.cpp
    src/blank.cpp
    src/bundle.cpp
    src/camera.cpp
    src/estimator.cpp
    src/files.cpp
    src/frames.cpp
    src/graph_inputs.cpp
    src/job.cpp
    src/json.cpp
    src/latents.cpp
    src/manifest.cpp
    src/measurement.cpp
    src/mount.cpp
    src/points.cpp
    src/self_test.cpp
    src/stored_captions.cpp
    src/tensors.cpp
    src/tokenizer.cpp)
target_include_directories(wordepth_core PUBLIC include src)
target_link_libraries(wordepth_core PUBLIC wordepth_dependencies)

add_library(wordepth_engines OBJECT EXCLUDE_FROM_ALL
    src/backends/engine_cache.cpp
    src/backends/engine_chain.cpp
    src/backends/tensor_rt.cpp)
target_link_libraries(wordepth_engines PUBLIC wordepth_core)
# Most of the time goes on the standard headers, which this reads once for several files.
set_target_properties(wordepth_core wordepth_engines PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 10)

add_library(wordepth SHARED src/backends/gpu.cpp)
add_library(wordepth::wordepth ALIAS wordepth)
target_link_libraries(wordepth PRIVATE wordepth_core)
target_compile_features(wordepth PUBLIC cxx_std_17)
target_include_directories(wordepth PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
set_target_properties(wordepth PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
if(WORDEPTH_TENSORRT)
    target_sources(wordepth PRIVATE src/backends/cuda.cpp src/backends/engine.cpp)
    target_link_libraries(wordepth PRIVATE wordepth_engines wordepth_tensorrt)
else()
    target_sources(wordepth PRIVATE src/backends/no_tensorrt.cpp)
endif()

include(cmake/install.cmake)

if(WORDEPTH_TOOLS)
    foreach(tool long_run time_frames)
        add_executable(${tool} tools/${tool}.cpp)
        target_link_libraries(${tool} PRIVATE wordepth)
    endforeach()
endif()
if(WORDEPTH_TESTS)
    add_subdirectory(../../tests/cpp tests)
endif()
