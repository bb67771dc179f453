// A cv::Mat in and a cv::Mat of metres out. As a program, it writes a picture's depth as 16-bit millimetres.
#include <iostream>
#include <opencv2/core.hpp>
#include <opencv2/imgcodecs.hpp>
#include <wordepth/wordepth.hpp>

cv::Mat1f depth_of(const wordepth::DepthEstimator& estimator, const cv::Mat& bgr, const wordepth::Latent& scene) {
    CV_Assert(bgr.type() == CV_8UC3);
    const wordepth::ImageView frame{bgr.data, bgr.cols, bgr.rows, bgr.step[0], wordepth::Encoding::bgr8};
    wordepth::Measurement result = estimator.measure(frame, {scene});
    if (result.doubt) throw std::runtime_error("no reading: " + *result.doubt);
    return cv::Mat1f(bgr.rows, bgr.cols, result.depth.data()).clone();
}

int main(int argc, char** argv) try {
    if (argc != 5) throw std::invalid_argument("usage: depth_from_mat BUNDLE PICTURE CAPTION OUT.png");
    const cv::Mat picture = cv::imread(argv[2]);
    if (picture.empty()) throw std::invalid_argument(std::string("cannot read the picture ") + argv[2]);

    const wordepth::DepthEstimator estimator(argv[1]);
    cv::Mat1f metres = depth_of(estimator, picture, estimator.encode(argv[3]));
    for (const std::string& warning : estimator.warnings()) std::cerr << warning << '\n';

    // In the picture, 0 is "no reading". The largest number would pass for a distance.
    cv::patchNaNs(metres, 0);
    metres.setTo(0, metres > 65.535);
    cv::Mat millimetres;
    metres.convertTo(millimetres, CV_16U, 1000);
    if (!cv::imwrite(argv[4], millimetres)) throw std::runtime_error(std::string("cannot write ") + argv[4]);
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
