#include "json.hpp"

#include <cfloat>
#include <climits>
#include <cmath>
#include <nlohmann/json.hpp>

#include "errors.hpp"

namespace wordepth {

Json Json::parse(std::string_view text, const std::string& file) {
    Json root;
    root.file_ = file;
    // The parser would stop there, and overlook the rest.
    if (text.find('\0') != std::string_view::npos) root.reject("holds a NUL byte");
    root.value_ = explained(file + " is damaged",
                            [&] { return std::make_shared<const nlohmann::json>(nlohmann::json::parse(text)); });
    return root;
}

Json Json::operator[](const std::string& key) const {
    if (!has(key)) reject("lacks `" + key + "`");
    return child(object().at(key), place_.empty() ? key : "." + key);
}

bool Json::has(const std::string& key) const {
    return object().contains(key);
}

std::optional<Json> Json::optional(const std::string& key) const {
    if (!has(key) || (*this)[key].is_null()) return std::nullopt;
    return (*this)[key];
}

std::vector<std::string> Json::keys() const {
    std::vector<std::string> keys;
    for (auto field = object().begin(); field != value_->end(); ++field) keys.push_back(field.key());
    return keys;
}

std::vector<Json> Json::items() const {
    if (!value_->is_array()) reject("is not a list");
    std::vector<Json> items;
    for (const auto& item : *value_) items.push_back(child(item, "[" + std::to_string(items.size()) + "]"));
    return items;
}

bool Json::is_null() const {
    return value_->is_null();
}

std::string Json::text() const {
    if (!value_->is_string()) reject("is not text");
    return value_->get<std::string>();
}

std::int64_t Json::integer(std::int64_t least, std::int64_t most) const {
    if (!value_->is_number_integer()) reject("is not a whole number");
    const auto number = value_->get<std::int64_t>();
    const bool wrapped = value_->is_number_unsigned() && number < 0;
    if (wrapped || number < least || number > most) reject(joined("is outside ", least, " to ", most));
    return number;
}

bool Json::flag() const {
    if (!value_->is_boolean()) reject("is neither true nor false");
    return value_->get<bool>();
}

double Json::number() const {
    if (!value_->is_number()) reject("is not a number");
    return value_->get<double>();
}

double Json::positive() const {
    if (!value_->is_number() || value_->get<double>() <= 0) reject("is not a number above zero");
    return value_->get<double>();
}

std::vector<float> Json::floats() const {
    if (!value_->is_array()) reject("is not a list");
    std::vector<float> numbers;
    for (const auto& item : *value_) {
        if (!item.is_number() || std::abs(item.get<double>()) > FLT_MAX) reject("is not a list of finite numbers");
        numbers.push_back(item.get<float>());
    }
    return numbers;
}

Size Json::size() const {
    const auto side = [&](const char* key) { return static_cast<int>((*this)[key].integer(1, INT_MAX)); };
    return {side("width"), side("height")};
}

void Json::reject(const std::string& fault) const {
    fail(file_, " is damaged: ", place_.empty() ? "it" : "`" + place_ + "`", " ", fault);
}

Json Json::child(const nlohmann::json& value, const std::string& step) const {
    Json child = *this;
    child.value_ = {value_, &value};
    child.place_ += step;
    return child;
}

const nlohmann::json& Json::object() const {
    if (!value_->is_object()) reject("is not an object");
    return *value_;
}

}  // namespace wordepth
