#include "self_test.hpp"

#include <zip.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "errors.hpp"
#include "frames.hpp"
#include "graph_inputs.hpp"

namespace wordepth {
namespace {

/// The little of NumPy's format that export writes: C-ordered arrays of known types and lengths, in a ZIP file.
class ArrayArchive {
public:
    ArrayArchive(std::string content, std::string file) : content_(std::move(content)), file_(std::move(file)) {
        if (zip_source_t* source = zip_source_buffer_create(content_.data(), content_.size(), 0, nullptr)) {
            archive_.reset(zip_open_from_source(source, ZIP_RDONLY, nullptr));
            if (!archive_) zip_source_free(source);
        }
        if (!archive_) fail(file_, " is damaged: it is not a ZIP file");
    }

    /// `count`, if known, is how many values the array has to hold.
    template <class Value>
    std::vector<Value> read(const std::string& name, std::string_view type, std::optional<std::size_t> count) const {
        const std::string member = read_member(name + ".npy");
        constexpr std::string_view magic = "\x93NUMPY\x01";
        constexpr std::size_t header_start = 10;
        if (member.size() < header_start || member.compare(0, magic.size(), magic) != 0) reject(name);
        const auto byte = [&](std::size_t at) -> std::size_t { return static_cast<unsigned char>(member[at]); };
        const std::size_t start = header_start + byte(8) + 256 * byte(9);
        const std::string header = joined("{'descr': '", type, "', 'fortran_order': False,");
        if (start >= member.size() || member.compare(header_start, header.size(), header) != 0) reject(name);
        const std::size_t bytes = member.size() - start;
        std::vector<Value> values(bytes / sizeof(Value));
        if (bytes % sizeof(Value) != 0 || values.size() != count.value_or(values.size())) reject(name);
        std::memcpy(values.data(), member.data() + start, bytes);
        return values;
    }

    [[noreturn]] void reject(const std::string& name) const {
        fail(file_, " is damaged: its array ", name, " has the wrong type or size");
    }

private:
    std::string read_member(const std::string& name) const {
        constexpr zip_uint64_t most_bytes = 1 << 29;
        zip_stat_t status;
        const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> member(zip_fopen(archive_.get(), name.c_str(), 0),
                                                                       zip_fclose);
        if (member && zip_stat(archive_.get(), name.c_str(), 0, &status) == 0 && status.size <= most_bytes) {
            std::string bytes(status.size, '\0');
            const auto read = zip_fread(member.get(), bytes.data(), bytes.size());
            if (read == static_cast<zip_int64_t>(bytes.size())) return bytes;
        }
        fail(file_, " is damaged: it cannot give ", name);
    }

    std::string content_;
    std::string file_;
    std::unique_ptr<zip_t, void (*)(zip_t*)> archive_{nullptr, zip_discard};
};

// The share of pixels that may have a reading in one map alone, since rounding moves the edge of a gap.
constexpr double most_unmatched = 0.02;
// A doubt's probability may be off by this many times the depth's tolerance: near a half, it is far more sensitive.
constexpr double doubt_slack = 10;

/// The mean relative difference, with `offset` added to both, over the pixels that have a reading in both.
double map_difference(const std::vector<float>& ours, const std::vector<float>& theirs, double offset) {
    double sum = 0, compared = 0, unmatched = 0;
    for (std::size_t at = 0; at < ours.size(); ++at) {
        unmatched += std::isnan(ours[at]) != std::isnan(theirs[at]);
        const double relative = std::abs((ours[at] - theirs[at]) / (offset + theirs[at]));
        if (std::isnan(relative)) continue;
        sum += relative;
        ++compared;
    }
    return compared > 0 && unmatched <= most_unmatched * static_cast<double>(ours.size()) ? sum / compared : INFINITY;
}

double difference_in(const std::string& output, const std::vector<float>& ours, const std::vector<float>& theirs) {
    if (output == "depth" || output == "error") return map_difference(ours, theirs, output == "error" ? 1 : 0);
    if (!all_finite(ours) || !all_finite(theirs)) return INFINITY;
    const auto scaled = [&](double value) {
        return output == "doubt" ? std::tanh(value / 2) / 2 / doubt_slack : value;
    };
    double most = 0;
    for (std::size_t at = 0; at < ours.size(); ++at) {
        most = std::max(most, std::abs(scaled(ours[at]) - scaled(theirs[at])));
    }
    return most;
}

}  // namespace

SelfTest::SelfTest(const Bundle& bundle) {
    const ArrayArchive arrays(bundle.content(reference_name), (bundle.folder() / reference_name).string());
    const auto sides = arrays.read<std::int32_t>("size", "<i4", 2);
    if (!is_within_limits(sides[1], sides[0])) arrays.reject("size");
    const Size size{sides[1], sides[0]};
    pixels_ = arrays.read<std::uint8_t>("frame", "|u1", 3 * area_of(size));

    const auto count = [&](const std::string& name) {
        return static_cast<std::int64_t>(arrays.read<float>(name, "<f4", std::nullopt).size());
    };
    const auto read = [&](Tensors& tensors, const std::string& prefix, const std::map<std::string, Shape>& shapes) {
        for (const auto& [name, shape] : shapes) {
            tensors[name] = {arrays.read<float>(prefix + name, "<f4", element_count(shape)), shape};
        }
    };
    const Manifest& manifest = bundle.manifest();
    const Shape latent{1, count("mu")}, map{1, size.height, size.width};
    latent_size_ = element_count(latent);
    Case next{frame_inputs({ImageView(pixels_.data(), size.width, size.height, 3 * size.width)}, size), {}};
    read(next.inputs, "", {{"mu", latent}, {"sigma", latent}, {"focal", {1}}, {"scale", {1}}});
    if (manifest.takes_points()) read(next.inputs, "", {{"lens", {1, 4}}});
    for (const std::string prefix : {"", "guided_"}) {
        if (manifest.takes_points()) read(next.inputs, prefix, {{"points", {1, count(prefix + "points") / 3, 3}}});
        read(next.results, prefix, {{"depth", map}, {"mean_log_depth", {1}}});
        if (manifest.robot) {
            read(next.inputs, prefix, {{"mount", {1, 4}}});
            read(next.results, prefix, {{"error", map}, {"doubt", {1, 3}}});
        }
        cases_.push_back(next);
        if (!manifest.takes_points()) break;
    }
}

void SelfTest::run(Runner& runner, Backend backend, double tolerance) const {
    for (const auto& [inputs, results] : cases_) {
        std::map<std::string, std::vector<float>> ours;
        Targets targets;
        for (const auto& [name, result] : results) {
            ours[name].assign(element_count(result.shape), NAN);
            targets[name] = {ours[name].data(), result.shape};
        }
        runner.infer(inputs, targets, std::nullopt);
        for (const auto& [name, result] : results) {
            const double difference = difference_in(name, ours[name], std::get<std::vector<float>>(result.values));
            if (difference <= tolerance) continue;
            fail("the ", name_of(backend), " back end's ", name, " is ", 100 * difference,
                 "% from the bundle's reference, and ", 100 * tolerance,
                 "% is allowed; try another back end, or export the bundle again");
        }
    }
    if (const auto usual = runner.warm_up_size()) warm_up(runner, checked_size(usual->width, usual->height));
}

void SelfTest::warm_up(Runner& runner, Size size) const {
    const std::vector<std::uint8_t> black(3 * area_of(size));
    std::vector<float> depth(area_of(size));
    for (const Case& each : cases_) {
        Tensors inputs = frame_inputs({ImageView(black.data(), size.width, size.height, 3 * size.width)}, size);
        inputs.insert(each.inputs.begin(), each.inputs.end());
        runner.infer(inputs, {{"depth", {depth.data(), {1, size.height, size.width}}}}, std::nullopt);
    }
}

}  // namespace wordepth
