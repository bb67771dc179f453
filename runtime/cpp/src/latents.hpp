// The cache that spares a frame the text graph.
#pragma once

#include <list>
#include <mutex>

#include "backends/runner.hpp"
#include "bundle.hpp"
#include "stored_captions.hpp"
#include "tokenizer.hpp"

namespace wordepth {

/// Captions named at export stay for good. Of the others, the `capacity` most recently used are kept.
class LatentCache {
public:
    /// `latent_size` is the number of values in each of mu and sigma.
    LatentCache(const Bundle& bundle, std::size_t capacity, std::size_t latent_size);

    Latent encode(std::string_view caption, Runner& runner);
    /// One that this bundle's graphs can take.
    Latent get(const Caption& caption, Runner& runner);

private:
    std::optional<Latent> cached(const std::string& caption);
    void remember(const Latent& latent);
    Latent make_latent(const std::string& caption, std::vector<float> mu, std::vector<float> sigma) const;

    const Bundle& bundle_;
    const std::size_t capacity_;
    const std::size_t latent_size_;
    std::unordered_map<std::string, Latent> exported_;
    // For a bundle with no text graph.
    std::optional<StoredCaptions> only_;

    // Two locks, so that a frame with a cached caption never waits for another caption's encoding.
    std::mutex recent_lock_;
    std::list<Latent> newest_first_;
    std::unordered_map<std::string, std::list<Latent>::iterator> recent_;

    std::mutex encoding_lock_;
    std::optional<Tokenizer> tokenizer_;
};

}  // namespace wordepth
