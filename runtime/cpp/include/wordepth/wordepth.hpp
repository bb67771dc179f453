// Metric depth from a bundle, a frame and what a robot knows of it. docs/cpp.md is the manual.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#define WORDEPTH_API __attribute__((visibility("default")))

namespace wordepth {

/// Bad input, a damaged file or a missing back end. The message names the cause.
class WORDEPTH_API Error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

struct Size {
    int width = 0;
    int height = 0;

    friend bool operator==(Size a, Size b) { return a.width == b.width && a.height == b.height; }
    friend bool operator!=(Size a, Size b) { return !(a == b); }
};

enum class Encoding { rgb8, bgr8, rgba8, bgra8, mono8, mono16, yuyv, uyvy, nv12 };

/// The encoding that ROS calls `name`.
WORDEPTH_API Encoding encoding_named(std::string_view name);

/// Pixels that the caller owns. `mono16` is little-endian, and `nv12` has its chroma rows straight after its Y rows.
struct ImageView {
    ImageView() = default;

    /// A template, so that braces accept whichever integer types a camera's library uses.
    template <class Width, class Height, class RowBytes>
    ImageView(const void* first_row, Width columns, Height rows, RowBytes step, Encoding layout = Encoding::rgb8)
        : pixels(first_row),
          width(static_cast<std::int64_t>(columns)),
          height(static_cast<std::int64_t>(rows)),
          row_bytes(static_cast<std::int64_t>(step)),
          encoding(layout) {}

    const void* pixels = nullptr;
    std::int64_t width = 0;
    std::int64_t height = 0;
    /// From the start of one row to the start of the next.
    std::int64_t row_bytes = 0;
    Encoding encoding = Encoding::rgb8;
};

/// Whether the frame is evenly bright all over, apart from noise: a covered lens, or a saturated sensor.
WORDEPTH_API bool is_blank(const ImageView& frame);

/// Focal lengths and principal point, in pixels of the frame as given.
struct Intrinsics {
    double fx = 0;
    double fy = 0;
    double cx = 0;
    double cy = 0;
    /// The frame's size. Only with it may the principal point lie far from the centre, as it does in a crop.
    std::optional<Size> size = std::nullopt;
};

/// Where a camera is above the floor.
struct WORDEPTH_API Mount {
    /// In metres.
    double height = 0;
    /// The unit vector against gravity in the optical frame: x right, y down and z forward.
    std::array<double, 3> up{0, -1, 0};

    /// In degrees, as in REP 103: a positive pitch looks down, and a positive roll lowers the right side.
    static Mount from_angles(double height, double pitch = 0, double roll = 0);
};

/// Metres in the optical frame.
using Point = std::array<float, 3>;

/// A lens that stands in for unknown intrinsics: its focal length in pixels at one frame size.
struct Camera {
    Size size;
    double focal = 0;
};

/// What a bundle says of itself. docs/formats.md explains each field.
struct Manifest {
    /// The sampler and decoder that a bundle keeps for the `cpu` back end alone.
    struct CpuGraphs {
        std::string precision;
        double tolerance = 0;
    };

    int format_version = 0;
    std::string checkpoint_name;
    std::string checkpoint_id;
    std::string precision;
    std::string detail;
    Size frame;
    Size grid;
    double nearest = 0;
    double farthest = 0;
    Camera training_camera;
    Camera camera;
    double scale = 1;
    std::string generic_caption;
    /// Without it, the bundle takes its stored captions alone.
    bool text_graph = true;
    double tolerance = 0;
    std::optional<CpuGraphs> cpu;
    /// Whether the graphs take a mount, and give an error bound and doubts.
    bool robot = false;
    std::optional<Mount> mount;

    bool takes_points() const { return format_version >= 2; }
};

/// A caption's prior over scenes. It is immutable, cheap to copy, and serves any bundle of the same checkpoint.
class WORDEPTH_API Latent {
public:
    /// Empty until one from `DepthEstimator::encode` is assigned to it.
    Latent() = default;

    /// The caption as cleaned.
    const std::string& caption() const;
    const std::string& checkpoint_id() const;
    const std::vector<float>& mu() const;
    const std::vector<float>& sigma() const;

private:
    friend class LatentCache;
    struct Content;
    const Content& content() const;
    std::shared_ptr<const Content> content_;
};

/// A latent, or the UTF-8 text to encode.
using Caption = std::variant<Latent, std::string>;

/// What is known of a frame. All of it is optional.
struct Priors {
    /// Without these three, the bundle's generic caption, its camera and its mount, if it has one, apply.
    std::optional<Caption> caption = std::nullopt;
    std::optional<Intrinsics> intrinsics = std::nullopt;
    std::optional<Mount> mount = std::nullopt;
    /// From a range sensor, in any number. Those that are not finite or not in view are ignored.
    std::vector<Point> points = {};
    /// A `mono8` image of the frame's size. Where it is not zero, as on the robot's own body, there is no reading.
    std::optional<ImageView> mask = std::nullopt;
    /// Keeps the depth of a frame that is in doubt.
    bool ignore_doubt = false;
    /// For a camera that has left the mount that the bundle stores.
    bool ignore_stored_mount = false;
};

/// One frame of a batch, and what is known of it.
struct Request : Priors {
    Request() = default;
    Request(const ImageView& view, Priors priors = {}) : Priors(std::move(priors)), frame(view) {}
    Request(const ImageView& view, Caption scene, std::optional<Intrinsics> camera = std::nullopt)
        : Priors{std::move(scene), camera}, frame(view) {}

    ImageView frame;
};

/// Whether depth has the frame's size, or `DepthEstimator::working_size`.
enum class DepthSize { frame, working };

/// Float metres along the optical axis, by rows with no padding, one frame after another. NaN is no reading.
class DepthMap {
public:
    int width() const { return size_.width; }
    int height() const { return size_.height; }
    std::size_t frames() const { return intrinsics_.size(); }
    /// The number of floats in all frames.
    std::size_t size() const { return metres_.size(); }
    const float* data(std::size_t frame = 0) const { return metres_.data() + start_of(frame); }
    float* data(std::size_t frame = 0) { return metres_.data() + start_of(frame); }

    float at(int column, int row, std::size_t frame = 0) const {
        if (column < 0 || column >= width() || row < 0 || row >= height()) {
            throw Error("the pixel (" + std::to_string(column) + ", " + std::to_string(row) + ") is outside the map");
        }
        return metres_[checked(frame) * area() + static_cast<std::size_t>(row * width() + column)];
    }

    /// In this map's own pixels: those that were given, or else the bundle's camera.
    const Intrinsics& intrinsics(std::size_t frame = 0) const { return intrinsics_[checked(frame)]; }

private:
    friend class DepthEstimator;

    std::size_t area() const { return static_cast<std::size_t>(width() * height()); }
    std::size_t start_of(std::size_t frame) const { return frame == 0 ? 0 : checked(frame) * area(); }

    std::size_t checked(std::size_t frame) const {
        if (frame >= frames()) throw Error("the depth map has no frame " + std::to_string(frame));
        return frame;
    }

    /// Keeps the memory that it has, if that is enough.
    void reshape(Size size, std::vector<Intrinsics> intrinsics) {
        metres_.resize(intrinsics.size() * static_cast<std::size_t>(size.width * size.height));
        size_ = size;
        intrinsics_ = std::move(intrinsics);
    }

    Size size_;
    std::vector<float> metres_;
    std::vector<Intrinsics> intrinsics_;
};

/// As in ROS's `LaserScan`: level, centred under the camera, with 0 straight ahead and positive angles to the left.
struct Scan {
    /// In metres. +Inf is clear, and NaN is unknown.
    std::vector<float> ranges;
    /// In radians.
    double angle_min = 0;
    double angle_increment = 0;
};

/// One frame's depth, and how far to trust it.
struct WORDEPTH_API Measurement {
    DepthMap depth;
    /// For 90% of pixels, the truth lies between `depth / (1 + error)` and `depth * (1 + error)`. It is +Inf from a
    /// bundle that gives no bound.
    DepthMap error;
    /// Why the whole frame has no reading, or would have none but for `ignore_doubt`.
    std::optional<std::string> doubt;
    /// The one that was used.
    std::optional<Mount> mount;

    /// The nearest obstacle between two heights above the floor, in each direction. It needs a mount.
    Scan scan(double min_height = 0.1, double max_height = 1.0) const;
    /// A point for each reading in every `stride`th row and column, but for the veil that hangs behind an edge.
    std::vector<Point> cloud(int stride = 1) const;
};

/// The caller's memory for depth, laid out as a `DepthMap` is. `count` is exactly frames x height x width.
struct DepthBuffer {
    float* data = nullptr;
    std::size_t count = 0;
};

enum class Backend { automatic, tensorrt, cuda, cpu };

/// "auto", "tensorrt", "cuda" or "cpu", and back.
WORDEPTH_API const char* name_of(Backend backend);
WORDEPTH_API Backend backend_named(std::string_view name);

struct Options {
    Backend backend = Backend::automatic;
    /// The most CPU threads for one call. 0 uses the cores that this process may run on.
    int threads = 0;
    /// How many captions keep their latents, beside those named at export.
    std::size_t cache_size = 1024;
};

/// The folder of the bundle that is installed with the library.
WORDEPTH_API std::filesystem::path ready_bundle();

/// Runs a bundle. Any thread may call it, and every failure is an `Error`.
class WORDEPTH_API DepthEstimator {
public:
    /// Checks the files, and runs the bundle's reference frame as a warm-up and a self-test. "indoor" names the ready
    /// bundle, unless the working directory has a bundle of that name.
    explicit DepthEstimator(const std::filesystem::path& bundle = ready_bundle(), const Options& options = {});
    DepthEstimator(DepthEstimator&&) noexcept;
    DepthEstimator& operator=(DepthEstimator&&) noexcept;
    ~DepthEstimator();

    const Manifest& manifest() const;
    Backend backend() const;
    /// That of the graphs that run: "fp32", "fp16" or "int8".
    std::string precision() const;
    /// What a program should log after its first frame: why a GPU is not used fully, or that a lens was assumed.
    std::vector<std::string> warnings() const;

    /// The caption's latent, from the cache if it is there.
    Latent encode(std::string_view caption) const;

    Measurement measure(const ImageView& frame, const Priors& priors = {}, DepthSize size = DepthSize::frame) const;

    /// Reuses the memory of `result`. If this throws, `result` is left empty.
    void measure_into(Measurement& result, const ImageView& frame, const Priors& priors = {},
                      DepthSize size = DepthSize::frame) const;

    /// This and all that follow give the depth that `measure` gives.
    DepthMap predict(const ImageView& frame, const Priors& priors = {}, DepthSize size = DepthSize::frame) const;

    DepthMap predict(const ImageView& frame, const Caption& caption,
                     const std::optional<Intrinsics>& intrinsics = std::nullopt,
                     DepthSize size = DepthSize::frame) const;

    /// Frames of one size and encoding, as one batch.
    DepthMap predict_batch(const std::vector<Request>& requests, DepthSize size = DepthSize::frame) const;

    void predict_into(DepthBuffer out, const ImageView& frame, const Caption& caption,
                      const std::optional<Intrinsics>& intrinsics = std::nullopt,
                      DepthSize size = DepthSize::frame) const;

    void predict_batch_into(DepthBuffer out, const std::vector<Request>& requests,
                            DepthSize size = DepthSize::frame) const;

    /// TensorRT only. The frames and `out` may be in GPU memory, and are touched only after the work that is already
    /// on `stream`, a `cudaStream_t`. It returns when the depth is there.
    void predict_on_device(DepthBuffer out, const std::vector<Request>& requests, void* stream,
                           DepthSize size = DepthSize::frame) const;

    /// The part of the bundle's grid that such a frame fills. Larger depth is only interpolated from this.
    Size working_size(std::int64_t width, std::int64_t height) const;

    /// The intrinsics of depth at the working size, given those of the frame.
    Intrinsics working_intrinsics(std::int64_t width, std::int64_t height,
                                  const std::optional<Intrinsics>& intrinsics = std::nullopt) const;

private:
    struct State;
    State& state() const;
    std::unique_ptr<State> state_;
};

}  // namespace wordepth
