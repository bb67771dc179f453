#include "manifest.hpp"

#include <set>

#include "errors.hpp"
#include "frames.hpp"
#include "json.hpp"
#include "mount.hpp"

namespace wordepth {
namespace {

constexpr int newest_format = 2;

std::string precision_of(const Json& precision) {
    const std::string name = precision.text();
    if (name != "fp32" && name != "fp16" && name != "int8") precision.reject("is none of fp32, fp16 and int8");
    return name;
}

Mount mount_of(const Json& mount) {
    const auto up = mount["up"].items();
    if (up.size() != 3) mount["up"].reject("is not three numbers");
    const Mount stored{mount["height"].number(), {up[0].number(), up[1].number(), up[2].number()}};
    try {
        return checked(stored);
    } catch (const Error& error) {
        mount.reject(joined("is wrong: ", error.what()));
    }
}

Camera camera_of(const Json& camera) {
    if (camera.keys() != std::vector<std::string>{"focal", "height", "width"}) {
        camera.reject("does not hold exactly width, height and focal");
    }
    return {camera.size(), camera["focal"].positive()};
}

std::map<std::string, FileEntry> files_of(const Json& root, const Manifest& manifest) {
    // The names are fixed, so a manifest can never point outside its folder.
    std::set<std::string> names{"sampler.onnx", "decoder.onnx", latents_name, reference_name};
    if (manifest.text_graph) names.insert({"text_vae.onnx", vocabulary_name});
    if (manifest.cpu) names.insert({"sampler.cpu.onnx", "decoder.cpu.onnx"});
    const Json listed = root["files"];
    for (const auto& name : listed.keys()) {
        if (names.count(name) == 0) root.reject("lists the foreign file " + name);
    }
    std::map<std::string, FileEntry> files;
    for (const auto& name : names) {
        if (!listed.has(name)) root.reject("lacks " + name);
        const std::string hash = listed[name]["sha256"].text();
        if (hash.size() != 64 || hash.find_first_not_of("0123456789abcdef") != std::string::npos) {
            listed[name]["sha256"].reject("is not a SHA-256 hash");
        }
        files[name] = {hash, static_cast<std::uintmax_t>(listed[name]["bytes"].integer(0))};
    }
    return files;
}

}  // namespace

ManifestFile parse_manifest(std::string_view text, const std::filesystem::path& folder) {
    const Json root = Json::parse(text, (folder / manifest_name).string());
    const auto version = root["format_version"].integer();
    if (version < 1 || version > newest_format) {
        fail(folder.string(), " has bundle format ", version, "; this release reads formats 1 to ", newest_format,
             ". Upgrade wordepth");
    }
    Manifest manifest;
    manifest.format_version = static_cast<int>(version);
    manifest.checkpoint_name = root["checkpoint_name"].text();
    manifest.checkpoint_id = root["checkpoint_id"].text();
    manifest.precision = precision_of(root["precision"]);
    manifest.detail = root["detail"].text();
    manifest.frame = root["frame"].size();
    manifest.grid = root["grid"].size();
    if (!is_within_limits(manifest.grid.width, manifest.grid.height)) root["grid"].reject("is larger than any frame");
    const auto range = root["depth_range"].items();
    if (range.size() != 2) root["depth_range"].reject("is not two numbers");
    manifest.nearest = range[0].positive();
    manifest.farthest = range[1].positive();
    manifest.training_camera = camera_of(root["training_camera"]);
    manifest.camera = camera_of(root["camera"]);
    if (root.has("scale")) manifest.scale = root["scale"].positive();
    manifest.generic_caption = root["generic_caption"].text();
    if (root.has("text_graph")) manifest.text_graph = root["text_graph"].flag();
    manifest.tolerance = root["tolerance"].positive();
    if (const auto cpu = root.optional("cpu")) {
        manifest.cpu = {precision_of((*cpu)["precision"]), (*cpu)["tolerance"].positive()};
    }
    if (root.has("robot")) manifest.robot = root["robot"].flag();
    if (const auto mount = root.optional("mount")) manifest.mount = mount_of(*mount);
    if (manifest.mount && !manifest.robot) root.reject("stores a mount, which its graphs cannot take");
    return {manifest, files_of(root, manifest)};
}

}  // namespace wordepth
