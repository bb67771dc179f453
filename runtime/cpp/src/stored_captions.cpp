#include "stored_captions.hpp"

#include <algorithm>

#include "errors.hpp"
#include "manifest.hpp"

namespace wordepth {
namespace {

using Texts = std::set<std::string>;

constexpr std::size_t most_listed = 40;

std::string without_full_stop(std::string text) {
    if (!text.empty() && text.back() == '.') text.pop_back();
    return text;
}

std::string loosely(std::string caption) {
    caption.erase(std::remove(caption.begin(), caption.end(), ' '), caption.end());
    return without_full_stop(caption);
}

std::string listed(const Texts& texts) {
    std::string list;
    std::size_t shown = 0;
    for (const auto& text : texts) {
        if (shown == most_listed) return joined(list, " and ", texts.size() - shown, " more in ", latents_name);
        list += joined(shown++ ? " '" : "'", text, "'");
    }
    return list;
}

/// Captions that pair the same beginnings with the same endings share a line.
std::string summary(const Texts& captions) {
    std::map<std::string, Texts> endings;
    for (const auto& caption : captions) {
        const std::string beginning = without_full_stop(caption).substr(0, caption.find(','));
        endings[beginning].insert(caption.substr(beginning.size()));
    }
    std::map<Texts, Texts> beginnings;
    for (const auto& [beginning, its_endings] : endings) beginnings[its_endings].insert(beginning);
    std::string lines;
    Texts whole;
    for (const auto& [ends, starts] : beginnings) {
        if (starts.size() > 1 && ends.size() > 1) {
            lines += joined("  any of ", listed(starts), ", followed by any of ", listed(ends), "\n");
            continue;
        }
        for (const auto& start : starts) {
            for (const auto& end : ends) whole.insert(start + end);
        }
    }
    return whole.empty() ? lines : joined("  ", listed(whole), "\n", lines);
}

}  // namespace

StoredCaptions::StoredCaptions(const std::vector<std::string>& captions) : captions_(captions.begin(), captions.end()) {
    for (const auto& caption : captions_) alike_.emplace(loosely(caption), caption);
}

std::string StoredCaptions::match(const std::string& caption, const Manifest& manifest) const {
    if (captions_.count(caption)) return caption;
    if (const std::string key = loosely(caption); alike_.count(key) == 1) return alike_.find(key)->second;
    fail("this bundle has no text graph, so it cannot encode '", caption,
         "'. It takes only its stored captions, such as '", manifest.generic_caption, "':\n", summary(captions_),
         "`wordepth-export", manifest.checkpoint_name == "indoor" ? "" : " CHECKPOINT",
         " --out bundle` writes a bundle that takes any; --caption stores yours in it.");
}

}  // namespace wordepth
