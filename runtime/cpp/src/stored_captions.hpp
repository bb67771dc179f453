// The captions of a bundle that has no text graph.
#pragma once

#include <map>
#include <set>

#include "wordepth/wordepth.hpp"

namespace wordepth {

/// Every caption here is a cleaned one.
class StoredCaptions {
public:
    explicit StoredCaptions(const std::vector<std::string>& captions);

    /// The caption itself, or else the only one that differs from it just in spaces and a full stop. With neither, the
    /// error lists them.
    std::string match(const std::string& caption, const Manifest& manifest) const;

private:
    std::set<std::string> captions_;
    std::multimap<std::string, std::string> alike_;
};

}  // namespace wordepth
