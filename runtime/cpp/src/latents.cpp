#include "latents.hpp"

#include <cmath>

#include "errors.hpp"
#include "json.hpp"

namespace wordepth {

struct Latent::Content {
    std::string caption;
    std::string checkpoint_id;
    std::vector<float> mu;
    std::vector<float> sigma;
};

const Latent::Content& Latent::content() const {
    if (!content_) fail("this Latent is empty; DepthEstimator::encode gives one");
    return *content_;
}

const std::string& Latent::caption() const {
    return content().caption;
}

const std::string& Latent::checkpoint_id() const {
    return content().checkpoint_id;
}

const std::vector<float>& Latent::mu() const {
    return content().mu;
}

const std::vector<float>& Latent::sigma() const {
    return content().sigma;
}

LatentCache::LatentCache(const Bundle& bundle, std::size_t capacity, std::size_t latent_size)
    : bundle_(bundle), capacity_(capacity), latent_size_(latent_size) {
    const Json stored = Json::parse(bundle.content(latents_name), (bundle.folder() / latents_name).string());
    for (const std::string& caption : stored.keys()) {
        const Json entry = stored[caption];
        exported_[caption] = make_latent(caption, entry["mu"].floats(), entry["sigma"].floats());
    }
    if (!bundle.manifest().text_graph) only_.emplace(stored.keys());
}

Latent LatentCache::get(const Caption& caption, Runner& runner) {
    const auto* text = std::get_if<std::string>(&caption);
    const Latent latent = text ? encode(*text, runner) : std::get<Latent>(caption);
    if (latent.checkpoint_id() != bundle_.manifest().checkpoint_id) {
        fail("that latent was encoded with another checkpoint; encode its caption again");
    }
    if (latent.mu().size() != latent_size_ || latent.sigma().size() != latent_size_) {
        fail("the latent of '", latent.caption(), "' is damaged: mu and sigma have ", latent_size_, " values each");
    }
    return latent;
}

Latent LatentCache::encode(std::string_view text, Runner& runner) {
    const std::string caption = clean_caption(text);
    if (only_) return exported_.at(only_->match(caption, bundle_.manifest()));
    if (const auto latent = cached(caption)) return *latent;

    const std::lock_guard encoding(encoding_lock_);
    if (const auto latent = cached(caption)) return *latent;
    if (!tokenizer_) {
        tokenizer_.emplace(bundle_.content(vocabulary_name), (bundle_.folder() / vocabulary_name).string());
    }
    const std::vector<std::int32_t> tokens = (*tokenizer_)(caption);
    std::vector<float> mu(latent_size_, NAN), sigma = mu;
    const Shape shape{1, static_cast<std::int64_t>(latent_size_)};
    runner.encode({{"tokens", {tokens, {1, static_cast<std::int64_t>(tokens.size())}}}},
                  {{"mu", {mu.data(), shape}}, {"sigma", {sigma.data(), shape}}});
    const Latent latent = make_latent(caption, std::move(mu), std::move(sigma));
    remember(latent);
    return latent;
}

std::optional<Latent> LatentCache::cached(const std::string& caption) {
    if (const auto found = exported_.find(caption); found != exported_.end()) return found->second;
    const std::lock_guard lock(recent_lock_);
    const auto found = recent_.find(caption);
    if (found == recent_.end()) return std::nullopt;
    newest_first_.splice(newest_first_.begin(), newest_first_, found->second);
    return *found->second;
}

void LatentCache::remember(const Latent& latent) {
    const std::lock_guard lock(recent_lock_);
    newest_first_.push_front(latent);
    recent_[latent.caption()] = newest_first_.begin();
    if (newest_first_.size() > capacity_) {
        recent_.erase(newest_first_.back().caption());
        newest_first_.pop_back();
    }
}

Latent LatentCache::make_latent(const std::string& caption, std::vector<float> mu, std::vector<float> sigma) const {
    if (!all_finite(mu) || !all_finite(sigma)) {
        fail("the text graph's output for '", caption, "' is not finite");
    }
    Latent latent;
    latent.content_ = std::make_shared<const Latent::Content>(
        Latent::Content{caption, bundle_.manifest().checkpoint_id, std::move(mu), std::move(sigma)});
    return latent;
}

}  // namespace wordepth
