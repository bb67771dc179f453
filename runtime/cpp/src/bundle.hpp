// The folder that export writes and a robot runs.
#pragma once

#include "manifest.hpp"

namespace wordepth {

/// The sampler and decoder that a back end runs.
struct GraphPair {
    /// Follows each graph's name in its file's.
    std::string suffix;
    std::string precision;
    double tolerance;
};

/// Every file's presence and size is checked now, and its hash when it is first needed.
class Bundle {
public:
    explicit Bundle(const std::filesystem::path& named);

    const std::filesystem::path& folder() const { return folder_; }
    const Manifest& manifest() const { return listing_.manifest; }
    const std::string& graph_sha256(const std::string& graph) const { return entry(graph + ".onnx").sha256; }

    GraphPair graphs_for(Backend backend) const;
    std::filesystem::path graph_path(const std::string& graph) const;
    std::string content(const std::string& name) const;

private:
    const FileEntry& entry(const std::string& name) const { return listing_.files.at(name); }
    void check_hash(const std::string& name, const std::string& found) const;
    [[noreturn]] void damaged(const std::string& name, const std::string& how) const;

    std::filesystem::path folder_;
    ManifestFile listing_;
};

}  // namespace wordepth
