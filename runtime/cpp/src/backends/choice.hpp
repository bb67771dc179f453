// The choice between the back ends.
#pragma once

#include "self_test.hpp"

namespace wordepth {

struct Choice {
    Backend backend = Backend::automatic;
    std::unique_ptr<Runner> runner;
    /// Why a better back end was passed over on a machine with a GPU.
    std::optional<std::string> warning;
};

/// The best back end that opens and passes its self-test.
Choice choose_backend(const Bundle& bundle, const Options& options, const SelfTest& self_test);

}  // namespace wordepth
