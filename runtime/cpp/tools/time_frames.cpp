// For each line on standard input, predicts one frame and then prints an empty line. wordepth_bench.cpp_speed runs it.
#include <fstream>
#include <iostream>
#include <iterator>
#include <wordepth/wordepth.hpp>

int main(int argc, char** argv) try {
    if (argc != 7) throw std::invalid_argument("usage: time_frames BUNDLE BACKEND THREADS RGB_FILE WIDTH HEIGHT");
    const wordepth::DepthEstimator estimator(argv[1], {wordepth::backend_named(argv[2]), std::stoi(argv[3])});
    std::ifstream file(argv[4], std::ios::binary);
    const std::string pixels(std::istreambuf_iterator<char>(file), {});
    const std::size_t width = std::stoul(argv[5]), height = std::stoul(argv[6]);
    if (pixels.size() != 3 * width * height) throw std::invalid_argument("the file is not a frame of that size");

    for (std::string line; std::getline(std::cin, line);) {
        estimator.predict({pixels.data(), width, height, 3 * width}, estimator.manifest().generic_caption);
        std::cout << std::endl;
    }
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
