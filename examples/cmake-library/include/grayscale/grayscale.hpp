#pragma once

#include <cstdint>
#include <vector>

// Both functions throw std::runtime_error when a CUDA call fails.
namespace grayscale {

struct Rgb {
    std::uint8_t red, green, blue;
};

// The gray level of each pixel, by the weights of ITU-R BT.601.
std::vector<std::uint8_t> convert(const std::vector<Rgb> &pixels);

// How many pixels have each of the 256 gray levels.
std::vector<unsigned> histogram(const std::vector<Rgb> &pixels);

}  // namespace grayscale
