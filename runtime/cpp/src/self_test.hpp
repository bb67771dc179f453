// Proves a back end on reference.npz: a real frame, and what the checkpoint computed from it.
#pragma once

#include "backends/runner.hpp"

namespace wordepth {

class SelfTest {
public:
    explicit SelfTest(const Bundle& bundle);
    SelfTest(const SelfTest&) = delete;  // The cases point into `pixels_`.

    /// Throws if a result is further from the reference than `tolerance`. It does for a warm-up, too.
    void run(Runner& runner, Backend backend, double tolerance) const;
    /// The number of values in each of mu and sigma.
    std::size_t latent_size() const { return latent_size_; }

private:
    struct Case {
        Tensors inputs;
        Tensors results;
    };

    void warm_up(Runner& runner, Size size) const;

    std::vector<std::uint8_t> pixels_;
    std::size_t latent_size_;
    // The frame alone, and then with the points and the mount that the bundle takes. Points would hide a wrong scale.
    std::vector<Case> cases_;
};

}  // namespace wordepth
