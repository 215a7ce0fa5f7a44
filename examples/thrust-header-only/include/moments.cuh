#pragma once

#include <thrust/device_vector.h>
#include <thrust/transform_reduce.h>

namespace moments {

struct Summary {
    double count, mean;
    double squares;  // The sum of squared distances from the mean.

    // The population variance; 0 for no values.
    double variance() const { return count > 0 ? squares / count : 0; }
};

namespace detail {

struct Single {
    __host__ __device__ Summary operator()(double x) const { return {1, x, 0}; }
};

// Merging means and distances avoids the cancellation that a plain sum of squares suffers.
struct Merge {
    __host__ __device__ Summary operator()(const Summary &a, const Summary &b) const {
        double count = a.count + b.count, shift = b.mean - a.mean;
        if (count == 0) return a;
        return {count, a.mean + shift * b.count / count,
                a.squares + b.squares + shift * shift * a.count * b.count / count};
    }
};

}  // namespace detail

template <typename T>
Summary summarize(const thrust::device_vector<T> &values) {
    return thrust::transform_reduce(values.begin(), values.end(), detail::Single(), Summary{0, 0, 0}, detail::Merge());
}

}  // namespace moments
