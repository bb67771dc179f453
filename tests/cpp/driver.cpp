// Lets the Python tests call the public interface: a JSON command on each line in, and a JSON reply on each line out.
// Only wordepth::Error is caught, so any other exception ends the program and fails the test.
#include <atomic>
#include <future>
#include <iostream>
#include <map>
#include <mutex>
#include <nlohmann/json.hpp>
#include <wordepth/wordepth.hpp>

#include "plumbing.hpp"

// GCC's AddressSanitizer has this, but no header for it.
extern "C" int __sanitizer_install_malloc_and_free_hooks(void (*)(const volatile void*, std::size_t),
                                                         void (*)(const volatile void*));

// ONNX Runtime's library for detecting the CPU loses 32 bytes, once.
extern "C" __attribute__((visibility("default"))) const char* __lsan_default_suppressions() {
    return "leak:cpuinfo_x86_linux_init";
}

extern "C" __attribute__((visibility("default"))) const char* __lsan_default_options() {
    return "print_suppressions=0";
}

// The stand-in GPU has its own, which leaves the work waiting.
__attribute__((weak)) void* stream_with(const std::function<void()>& work) {
    work();
    return nullptr;
}

namespace {
using nlohmann::json;
using namespace wordepth;
using Bytes = std::vector<char>;

std::atomic<std::size_t> largest_allocation;
std::unique_ptr<DepthEstimator> estimator;
Measurement measurement;
std::mutex latents_lock;
std::map<std::size_t, Latent> latents;
std::map<std::string, std::future<json>> started;

/// Exactly as large as the file, so that AddressSanitizer sees any read past the frame's last pixel.
Bytes pixels_of(const json& frame) {
    const std::string content = content_of(frame["file"]);
    return {content.begin(), content.end()};
}

void read_into(void* target, const json& file) {
    const std::string content = content_of(file);
    std::copy(content.begin(), content.end(), static_cast<char*>(target));
}

void write_floats(const json& file, const void* values, std::size_t count) {
    std::ofstream(file.get<std::string>(), std::ios::binary)
        .write(static_cast<const char*>(values), static_cast<std::streamsize>(count * sizeof(float)));
}

ImageView view_of(const json& frame, const Bytes& pixels) {
    const json& name = frame["encoding"];
    const auto encoding = name.is_string() ? encoding_named(name.get<std::string>()) : Encoding{name.get<int>()};
    return {pixels.data(), frame["width"].get<long>(), frame["height"].get<long>(), frame["row_bytes"].get<long>(),
            encoding};
}

Caption caption_of(const json& caption) {
    if (caption.is_string()) return from_hex(caption);
    const std::lock_guard lock(latents_lock);
    return latents[caption];
}

/// Numbers come as text, since JSON has no NaN.
double number_at(const json& values, std::size_t index) {
    return std::strtod(values[index].get<std::string>().c_str(), nullptr);
}

std::optional<Intrinsics> intrinsics_of(const json& values) {
    if (values.is_null()) return std::nullopt;
    Intrinsics intrinsics{number_at(values, 0), number_at(values, 1), number_at(values, 2), number_at(values, 3)};
    if (values.size() > 4) intrinsics.size = Size{values[4], values[5]};
    return intrinsics;
}

Mount mount_of(const json& values) {
    return {number_at(values, 0), {number_at(values, 1), number_at(values, 2), number_at(values, 3)}};
}

/// The frame's bytes, and then the mask's, are added to `images`.
Request request_of(const json& given, std::vector<Bytes>& images) {
    const auto view = [&](const json& image) { return view_of(image, images.emplace_back(pixels_of(image))); };
    Request request(view(given["frame"]));
    if (!given["caption"].is_null()) request.caption = caption_of(given["caption"]);
    request.intrinsics = intrinsics_of(given["intrinsics"]);
    if (given["mount"].is_array()) request.mount = mount_of(given["mount"]);
    request.ignore_stored_mount = given["mount"].is_boolean();
    if (const json& file = given["points"]; !file.is_null()) {
        request.points.resize(std::filesystem::file_size(file.get<std::string>()) / sizeof(Point));
        read_into(request.points.data(), file);
    }
    if (!given["mask"].is_null()) request.mask = view(given["mask"]);
    request.ignore_doubt = given["ignore_doubt"];
    return request;
}

DepthSize size_of(const json& command) {
    return command["size"] == "working" ? DepthSize::working : DepthSize::frame;
}

json as_json(const Intrinsics& intrinsics) {
    return {intrinsics.fx, intrinsics.fy, intrinsics.cx, intrinsics.cy};
}

json as_json(const Mount& mount) {
    return {{"height", mount.height}, {"up", mount.up}};
}

json open_bundle(const json& command) {
    const Options options{backend_named(command["backend"].get<std::string>()), command["threads"],
                          command["cache_size"]};
    DepthEstimator opened(command["bundle"].get<std::string>(), options);
    estimator = std::make_unique<DepthEstimator>(std::move(opened));
    return {{"backend", name_of(estimator->backend())}, {"precision", estimator->precision()}};
}

json encode(const json& command) {
    const Latent latent = estimator->encode(from_hex(command["caption"]));
    const std::lock_guard lock(latents_lock);
    const std::size_t number = latents.size() + 1;
    latents[number] = latent;
    // While a copy is kept here, another latent has this address only if it came from the cache.
    const auto address = reinterpret_cast<std::uintptr_t>(latent.mu().data());
    return {{"number", number},
            {"address", address},
            {"caption", latent.caption()},
            {"mu", latent.mu()},
            {"sigma", latent.sigma()}};
}

json predict_map(const json& command, const std::vector<Request>& requests, DepthSize size) {
    const DepthMap map = requests.size() == 1 ? estimator->predict(requests[0].frame, requests[0], size)
                                              : estimator->predict_batch(requests, size);
    write_floats(command["depth_file"], map.data(), map.size());
    json reply{{"shape", {map.frames(), map.height(), map.width()}}};
    for (std::size_t frame = 0; frame < map.frames(); ++frame) {
        reply["intrinsics"].push_back(as_json(map.intrinsics(frame)));
        reply["top_left"].push_back(*map.data(frame));
        reply["bottom_left"].push_back(map.at(0, map.height() - 1, frame));
    }
    return reply;
}

json predict(const json& command) {
    std::vector<Bytes> frames;
    std::vector<Request> requests;
    for (const json& request : command["requests"]) requests.push_back(request_of(request, frames));
    const DepthSize size = size_of(command);
    if (command["count"].is_null()) return predict_map(command, requests, size);

    std::vector<float> depth(command["count"].get<std::size_t>(), 1);
    const DepthBuffer out{depth.data(), depth.size()};
    const std::shared_ptr<void> write_even_on_error(
        nullptr, [&](void*) { write_floats(command["depth_file"], out.data, out.count); });
    if (command["on_device"]) {
        // The frames are black until the caller's stream has done its work.
        const auto finished = frames;
        for (Bytes& frame : frames) std::fill(frame.begin(), frame.end(), 0);
        estimator->predict_on_device(out, requests, stream_with([&] { frames = finished; }), size);
        return json::object();
    }
    largest_allocation = 0;
    if (const Request& only = requests.at(0); requests.size() == 1 && only.caption) {
        estimator->predict_into(out, only.frame, *only.caption, only.intrinsics, size);
    } else {
        estimator->predict_batch_into(out, requests, size);
    }
    return {{"largest_allocation", largest_allocation.load()}};
}

json measure(const json& command) {
    std::vector<Bytes> images;
    const Request request = request_of(command["request"], images);
    largest_allocation = 0;
    estimator->measure_into(measurement, request.frame, request, size_of(command));
    const std::size_t largest = largest_allocation;
    const auto& [depth, error, doubt, mount] = measurement;
    write_floats(command["depth_file"], depth.data(), depth.size());
    write_floats(command["error_file"], error.data(), error.size());
    return {{"shape", {depth.height(), depth.width()}},
            {"intrinsics", as_json(depth.intrinsics())},
            {"doubt", doubt ? json(*doubt) : json()},
            {"mount", mount ? as_json(*mount) : json()},
            {"largest_allocation", largest}};
}

/// Puts a known scene in the place of the last measurement's.
json overwrite(const json& command) {
    read_into(measurement.depth.data(), command["depth_file"]);
    read_into(measurement.error.data(), command["error_file"]);
    measurement.mount = mount_of(command["mount"]);
    return json::object();
}

json scan(const json& command) {
    const Scan found = command.contains("min_height") ? measurement.scan(command["min_height"], command["max_height"])
                                                      : measurement.scan();
    write_floats(command["file"], found.ranges.data(), found.ranges.size());
    return {{"angle_min", found.angle_min}, {"angle_increment", found.angle_increment}};
}

json cloud(const json& command) {
    const std::vector<Point> points = measurement.cloud(command["stride"]);
    write_floats(command["file"], points.data(), 3 * points.size());
    return json::object();
}

json working(const json& command) {
    const int width = command["width"], height = command["height"];
    const Size size = estimator->working_size(width, height);
    const Intrinsics intrinsics = estimator->working_intrinsics(width, height, intrinsics_of(command["intrinsics"]));
    return {{"size", {size.width, size.height}}, {"intrinsics", as_json(intrinsics)}};
}

json reply_to(const json& command) try {
    const std::string name = command["name"];
    if (name == "open") return open_bundle(command);
    if (name == "encode") return encode(command);
    if (name == "predict") return predict(command);
    if (name == "measure") return measure(command);
    if (name == "overwrite") return overwrite(command);
    if (name == "scan") return scan(command);
    if (name == "cloud") return cloud(command);
    if (name == "from_angles") return as_json(Mount::from_angles(command["height"], command["pitch"], command["roll"]));
    if (name == "working") return working(command);
    if (name == "warnings") return {{"warnings", estimator->warnings()}};
    if (name == "is_blank") return {{"blank", is_blank(view_of(command["frame"], pixels_of(command["frame"])))}};
    if (name == "move_away") return {{"backend", name_of(DepthEstimator(std::move(*estimator)).backend())}};
    if (name == "finish") return started.at(command["job"]).get();
    if (name != "start") throw std::invalid_argument(name);
    started[command["job"]] = std::async(std::launch::async, reply_to, command["command"]);
    return json::object();
} catch (const Error& error) {
    return {{"error", error.what()}};
}

void note_allocation(const volatile void*, std::size_t bytes) {
    for (auto largest = largest_allocation.load(); bytes > largest;) {
        largest_allocation.compare_exchange_weak(largest, bytes);
    }
}

}  // namespace

int main() {
    __sanitizer_install_malloc_and_free_hooks(note_allocation, [](const volatile void*) {});
    for (std::string line; std::getline(std::cin, line);) {
        std::cout << reply_to(json::parse(line)).dump(-1, ' ', true, json::error_handler_t::replace) << std::endl;
    }
    estimator.reset();
}
