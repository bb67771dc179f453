#include "bundle.hpp"

#include <dlfcn.h>

#include "errors.hpp"
#include "files.hpp"

namespace wordepth {
namespace fs = std::filesystem;

static const char ready_name[] = "indoor";

// Found from the library's own file, since the prefix may have been moved.
fs::path ready_bundle() {
    Dl_info library{};
    if (!dladdr(ready_name, &library)) fail("cannot tell where the library is installed; name a bundle's folder");
    return explained("cannot find the ready bundle", [&] {
        return fs::weakly_canonical(library.dli_fname).parent_path().parent_path() / "share/wordepth" / ready_name;
    });
}

Bundle::Bundle(const fs::path& named) {
    const bool is_own = named != ready_name || fs::exists(named / manifest_name) || fs::exists(named / "sampler.onnx");
    const fs::path folder = is_own ? named : ready_bundle();
    if (folder.empty() || !fs::is_regular_file(folder / manifest_name)) {
        const char* problem = fs::is_directory(folder) ? "has no manifest.json"
                              : fs::exists(folder)     ? "is not a folder"
                                                       : "does not exist";
        fail("the bundle ", folder.string(), " ", problem, "; `wordepth-export` writes a bundle",
             folder.filename() == ready_name ? "" : ", and `indoor` names the ready one");
    }
    // The text graph may load after the program has changed its working directory.
    folder_ = fs::absolute(folder);
    listing_ = parse_manifest(read_file(folder / manifest_name), folder);
    for (const auto& [name, listed] : listing_.files) {
        std::error_code cause;
        const auto bytes = fs::file_size(folder_ / name, cause);
        if (cause) fail("the bundle ", folder.string(), " cannot give ", name, ": ", cause.message());
        if (bytes != listed.bytes) damaged(name, joined("has ", bytes, " bytes instead of ", listed.bytes));
    }
}

GraphPair Bundle::graphs_for(Backend backend) const {
    if (const auto& cpu = manifest().cpu; cpu && backend == Backend::cpu)
        return {".cpu", cpu->precision, cpu->tolerance};
    return {"", manifest().precision, manifest().tolerance};
}

fs::path Bundle::graph_path(const std::string& graph) const {
    const std::string name = graph + ".onnx";
    check_hash(name, file_sha256(folder_ / name));
    return folder_ / name;
}

std::string Bundle::content(const std::string& name) const {
    std::string content = read_file(folder_ / name);
    check_hash(name, sha256(content));
    return content;
}

void Bundle::check_hash(const std::string& name, const std::string& found) const {
    if (found != entry(name).sha256) damaged(name, "does not match its hash in the manifest");
}

void Bundle::damaged(const std::string& name, const std::string& how) const {
    fail((folder_ / name).string(), " is damaged: it ", how, "; copy or export the bundle again");
}

}  // namespace wordepth
