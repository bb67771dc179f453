#include "backends/choice.hpp"

#include "backends/gpu.hpp"
#include "errors.hpp"

namespace wordepth {
namespace {

constexpr Backend best_first[] = {Backend::tensorrt, Backend::cuda, Backend::cpu};

std::unique_ptr<Runner> open_runner(const Bundle& bundle, Backend backend, int threads) {
    if (backend == Backend::cpu) return open_onnx_runtime(bundle, backend, threads);
    if (bundle.manifest().precision == "int8") {
        throw Unavailable("an INT8 bundle runs on the CPU only; for a GPU, run wordepth-export without --int8");
    }
    const auto gpu = gpu_name();
    if (!gpu) throw Unavailable("this machine has no NVIDIA GPU with a working driver");
    return backend == Backend::tensorrt ? open_tensorrt(bundle, *gpu) : open_onnx_runtime(bundle, backend, threads);
}

}  // namespace

const char* name_of(Backend backend) {
    switch (backend) {
        case Backend::automatic:
            return "auto";
        case Backend::tensorrt:
            return "tensorrt";
        case Backend::cuda:
            return "cuda";
        case Backend::cpu:
            return "cpu";
    }
    fail("there is no back end number ", static_cast<int>(backend));
}

Backend backend_named(std::string_view name) {
    if (name == name_of(Backend::automatic)) return Backend::automatic;
    for (const Backend backend : best_first) {
        if (name == name_of(backend)) return backend;
    }
    fail("there is no back end '", name, "'; choose auto, tensorrt, cuda, cpu");
}

Choice choose_backend(const Bundle& bundle, const Options& options, const SelfTest& self_test) {
    name_of(options.backend);  // Refuses a number that is no back end.
    std::string reasons;
    for (const Backend backend : best_first) {
        if (options.backend != Backend::automatic && options.backend != backend) continue;
        const auto pass_over = [&](const char* fault, const Error& error) {
            reasons += joined(reasons.empty() ? "" : "; ", "the ", name_of(backend), " back end ", fault, error.what());
        };
        Choice choice{backend, nullptr, std::nullopt};
        try {
            choice.runner = open_runner(bundle, backend, options.threads);
            self_test.run(*choice.runner, backend, bundle.graphs_for(backend).tolerance);
        } catch (const Unavailable& error) {
            pass_over("is not available: ", error);
            continue;
        } catch (const Error& error) {
            // Missing engines have a remedy, which a robot that quietly ran slower would never get.
            const bool lacks_engines = backend == Backend::tensorrt && !choice.runner;
            if (lacks_engines || backend == options.backend || backend == Backend::cpu) throw;
            pass_over("fails: ", error);
            continue;
        }
        if (!reasons.empty() && gpu_name()) {
            choice.warning =
                joined("This machine has a GPU, but runs the ", name_of(backend), " back end, because ", reasons);
        }
        return choice;
    }
    fail(reasons);
}

}  // namespace wordepth
