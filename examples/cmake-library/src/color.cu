#include "color.cuh"

namespace grayscale {

__device__ std::uint8_t luma(Rgb pixel) {
    return (299 * pixel.red + 587 * pixel.green + 114 * pixel.blue + 500) / 1000;
}

}  // namespace grayscale
