// Makes the call that each line of standard input names, and then prints an empty line. wordepth_bench.features runs
// it. A line is: CALL STEM WIDTH HEIGHT [MOUNT_HEIGHT PITCH ROLL], with the frame in STEM.rgb and the points in
// STEM.xyz.
#include <fstream>
#include <iostream>
#include <map>
#include <sstream>
#include <wordepth/wordepth.hpp>

namespace {

template <class Item>
std::vector<Item> read_all(const std::string& path) {
    std::vector<Item> items(std::filesystem::file_size(path) / sizeof(Item));
    std::ifstream(path, std::ios::binary)
        .read(reinterpret_cast<char*>(items.data()), static_cast<std::streamsize>(items.size() * sizeof(Item)));
    return items;
}

class Call {
public:
    explicit Call(const std::string& line) {
        std::istringstream words(line);
        std::string stem;
        words >> name_ >> stem >> width_ >> height_;
        pixels_ = read_all<char>(stem + ".rgb");
        if (pixels_.size() != 3 * width_ * height_) throw std::invalid_argument("the file is not a frame of that size");
        priors_.points = read_all<wordepth::Point>(stem + ".xyz");
        priors_.ignore_doubt = priors_.ignore_stored_mount = true;
        if (double height, pitch, roll; words >> height >> pitch >> roll) {
            priors_.mount = wordepth::Mount::from_angles(height, pitch, roll);
            priors_.ignore_stored_mount = false;
        }
    }

    void make(const wordepth::DepthEstimator& estimator) const {
        const wordepth::ImageView frame(pixels_.data(), width_, height_, 3 * width_);
        if (name_ == "predict" || name_ == "working") {
            estimator.predict(frame, priors_,
                              name_ == "working" ? wordepth::DepthSize::working : wordepth::DepthSize::frame);
            return;
        }
        const auto result = estimator.measure(frame, priors_);
        if (name_ == "scan") result.scan();
        if (name_ == "cloud") result.cloud();
    }

private:
    std::string name_;
    std::size_t width_ = 0, height_ = 0;
    std::vector<char> pixels_;
    wordepth::Priors priors_;
};

}  // namespace

int main(int argc, char** argv) try {
    if (argc != 4) throw std::invalid_argument("usage: time_frames BUNDLE BACKEND THREADS");
    const wordepth::DepthEstimator estimator(argv[1], {wordepth::backend_named(argv[2]), std::stoi(argv[3])});
    std::map<std::string, Call> calls;
    for (std::string line; std::getline(std::cin, line);) {
        calls.try_emplace(line, line).first->second.make(estimator);
        std::cout << std::endl;
    }
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
