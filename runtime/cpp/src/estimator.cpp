// The runtime's one object: frames and what is known of them in, metres out.
#include <atomic>
#include <cmath>

#include "backends/choice.hpp"
#include "camera.hpp"
#include "errors.hpp"
#include "frames.hpp"
#include "job.hpp"
#include "latents.hpp"
#include "mount.hpp"
#include "points.hpp"

namespace wordepth {
namespace {

constexpr std::size_t max_batch = 32;
constexpr char prediction_failed[] = "cannot predict depth";

std::optional<Mount> mount_for(const Priors& priors, const Manifest& manifest) {
    if (!priors.mount) return priors.ignore_stored_mount ? std::nullopt : manifest.mount;
    if (!manifest.robot) {
        fail("this bundle cannot use a mount, because its checkpoint (", manifest.checkpoint_name,
             ") was trained without one; export today's indoor weights, or leave the mount out");
    }
    return checked(*priors.mount);
}

void check_mask(const ImageView& mask, Size frame) {
    if (mask.encoding != Encoding::mono8 || mask.width != frame.width || mask.height != frame.height) {
        fail("a mask is a mono8 image of the frame's size, ", frame, ", not ", format_of(mask.encoding).name, " of ",
             mask.width, "x", mask.height);
    }
    checked_size(mask);
}

}  // namespace

struct DepthEstimator::State {
    State(const Bundle& opened, const SelfTest& self_test, const Options& options)
        : bundle(opened),
          latents(bundle, options.cache_size, self_test.latent_size()),
          chosen(choose_backend(bundle, options, self_test)) {}

    Shot shot_for(const ImageView& frame, const Priors& priors) {
        const Manifest& manifest = bundle.manifest();
        const Size size = checked_size(frame);
        const Intrinsics intrinsics = intrinsics_for(size, priors.intrinsics, manifest.camera);
        if (!priors.points.empty() && !manifest.takes_points()) {
            fail("this bundle cannot use points, because it has format 1; export it again");
        }
        if (priors.mask) check_mask(*priors.mask, size);
        if (!priors.intrinsics) has_lacked_intrinsics = true;
        return {frame,
                latents.get(priors.caption.value_or(manifest.generic_caption), *chosen.runner),
                intrinsics,
                mount_for(priors, manifest),
                usable_points(priors.points, intrinsics, size),
                priors.mask,
                priors.ignore_doubt};
    }

    Job job_for(const std::vector<Request>& requests, DepthSize size) {
        if (requests.empty() || requests.size() > max_batch) {
            fail("a batch has 1 to ", max_batch, " frames, not ", requests.size());
        }
        std::vector<Shot> shots;
        for (const Request& request : requests) shots.push_back(shot_for(request.frame, request));
        return {bundle, chosen, std::move(shots), size};
    }

    /// Errors are written only if there is a map for them.
    std::vector<std::optional<std::string>> fill(const Job& job, DepthMap& depth, DepthMap* error = nullptr) {
        depth.reshape(job.depth_size(), job.depth_intrinsics());
        if (error) error->reshape(job.depth_size(), job.depth_intrinsics());
        return job.run({depth.data(), depth.size()}, error ? error->data() : nullptr, std::nullopt);
    }

    const Bundle bundle;
    LatentCache latents;
    const Choice chosen;
    std::atomic<bool> has_lacked_intrinsics = false;
};

DepthEstimator::DepthEstimator(const std::filesystem::path& bundle, const Options& options) {
    if (options.threads < 0) fail("threads is a whole number from 1 up, or 0 for all cores, not ", options.threads);
    state_ = explained("cannot open the bundle " + bundle.string(), [&] {
        const Bundle opened(bundle);
        return std::make_unique<State>(opened, SelfTest(opened), options);
    });
}

DepthEstimator::DepthEstimator(DepthEstimator&&) noexcept = default;
DepthEstimator& DepthEstimator::operator=(DepthEstimator&&) noexcept = default;
DepthEstimator::~DepthEstimator() = default;

DepthEstimator::State& DepthEstimator::state() const {
    if (!state_) fail("this DepthEstimator has been moved from");
    return *state_;
}

const Manifest& DepthEstimator::manifest() const {
    return state().bundle.manifest();
}

Backend DepthEstimator::backend() const {
    return state().chosen.backend;
}

std::string DepthEstimator::precision() const {
    return state().bundle.graphs_for(backend()).precision;
}

std::vector<std::string> DepthEstimator::warnings() const {
    std::vector<std::string> warnings;
    for (const auto& warning : {state().chosen.warning, state().chosen.runner->warning()}) {
        if (warning) warnings.push_back(*warning);
    }
    // A lens that `wordepth calibrate` stored is no assumption.
    const Camera &camera = manifest().camera, &trained = manifest().training_camera;
    if (state().has_lacked_intrinsics && camera.size == trained.size && camera.focal == trained.focal) {
        warnings.push_back(joined("Assuming a field of view of ", std::round(field_of_view(camera.focal, camera.size)),
                                  " degrees across the long side. For another lens the metres are off in proportion: "
                                  "give the camera's intrinsics."));
    }
    return warnings;
}

Latent DepthEstimator::encode(std::string_view caption) const {
    return explained("cannot encode the caption",
                     [&] { return state().latents.encode(caption, *state().chosen.runner); });
}

Measurement DepthEstimator::measure(const ImageView& frame, const Priors& priors, DepthSize size) const {
    Measurement result;
    measure_into(result, frame, priors, size);
    return result;
}

void DepthEstimator::measure_into(Measurement& result, const ImageView& frame, const Priors& priors,
                                  DepthSize size) const {
    // Taken away meanwhile, so that a failure never leaves the last frame's depth to pass for this one's.
    Measurement next = std::exchange(result, {});
    explained(prediction_failed, [&] {
        const Shot shot = state().shot_for(frame, priors);
        next.mount = shot.mount;
        next.doubt = state().fill({state().bundle, state().chosen, {shot}, size}, next.depth, &next.error).front();
    });
    result = std::move(next);
}

DepthMap DepthEstimator::predict(const ImageView& frame, const Priors& priors, DepthSize size) const {
    return predict_batch({{frame, priors}}, size);
}

DepthMap DepthEstimator::predict(const ImageView& frame, const Caption& caption,
                                 const std::optional<Intrinsics>& intrinsics, DepthSize size) const {
    return predict_batch({{frame, caption, intrinsics}}, size);
}

DepthMap DepthEstimator::predict_batch(const std::vector<Request>& requests, DepthSize size) const {
    DepthMap depth;
    explained(prediction_failed, [&] { state().fill(state().job_for(requests, size), depth); });
    return depth;
}

void DepthEstimator::predict_into(DepthBuffer out, const ImageView& frame, const Caption& caption,
                                  const std::optional<Intrinsics>& intrinsics, DepthSize size) const {
    predict_batch_into(out, {{frame, caption, intrinsics}}, size);
}

void DepthEstimator::predict_batch_into(DepthBuffer out, const std::vector<Request>& requests, DepthSize size) const {
    explained(prediction_failed, [&] { state().job_for(requests, size).run(out, nullptr, std::nullopt); });
}

void DepthEstimator::predict_on_device(DepthBuffer out, const std::vector<Request>& requests, void* stream,
                                       DepthSize size) const {
    explained(prediction_failed, [&] { state().job_for(requests, size).run(out, nullptr, stream); });
}

Size DepthEstimator::working_size(std::int64_t width, std::int64_t height) const {
    return fitted(checked_size(width, height), manifest().grid);
}

Intrinsics DepthEstimator::working_intrinsics(std::int64_t width, std::int64_t height,
                                              const std::optional<Intrinsics>& intrinsics) const {
    const Size frame = checked_size(width, height);
    return resized(intrinsics_for(frame, intrinsics, manifest().camera), frame, working_size(width, height));
}

}  // namespace wordepth
