// Strictly typed access to JSON. nlohmann's own getters would turn 2.7, -1 or true into a size without a word.
#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "wordepth/wordepth.hpp"

namespace wordepth {

/// A value in a document. A missing field or a wrong type is an `Error` that names the file and the field.
class Json {
public:
    static Json parse(std::string_view text, const std::string& file);

    Json operator[](const std::string& key) const;
    bool has(const std::string& key) const;
    /// Absent and null are alike.
    std::optional<Json> optional(const std::string& key) const;
    std::vector<std::string> keys() const;
    std::vector<Json> items() const;

    bool is_null() const;
    std::string text() const;
    std::int64_t integer(std::int64_t least = INT64_MIN, std::int64_t most = INT64_MAX) const;
    bool flag() const;
    double number() const;
    double positive() const;
    std::vector<float> floats() const;
    /// An object's `width` and `height`.
    Size size() const;

    [[noreturn]] void reject(const std::string& fault) const;

private:
    Json child(const nlohmann::json& value, const std::string& step) const;
    const nlohmann::json& object() const;

    // It shares ownership of the whole document.
    std::shared_ptr<const nlohmann::json> value_;
    std::string file_;
    std::string place_;
};

}  // namespace wordepth
