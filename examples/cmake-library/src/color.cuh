#pragma once

#include <grayscale/grayscale.hpp>

namespace grayscale {

__device__ std::uint8_t luma(Rgb pixel);

}  // namespace grayscale
