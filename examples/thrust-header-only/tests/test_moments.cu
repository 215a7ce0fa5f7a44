#include <thrust/sequence.h>

#include <cmath>
#include <cstdio>
#include <exception>
#include <moments.cuh>

static int failures = 0;

static void expect_near(const char *what, double got, double want) {
    if (std::fabs(got - want) <= 1e-6 * std::fabs(want)) return;
    std::fprintf(stderr, "%s: got %.12g, expected %.12g\n", what, got, want);
    failures++;
}

int main() try {
    // The large offset would ruin a variance taken from a plain sum of squares.
    const double n = 1000, first = 1e9;
    thrust::device_vector<double> values(static_cast<size_t>(n));
    thrust::sequence(values.begin(), values.end(), first);
    const moments::Summary summary = moments::summarize(values);
    expect_near("count", summary.count, n);
    expect_near("mean", summary.mean - first, (n - 1) / 2);
    expect_near("variance", summary.variance(), (n * n - 1) / 12);

    values.clear();
    expect_near("variance of nothing", moments::summarize(values).variance(), 0);

    std::printf("%d failures\n", failures);
    return failures != 0;
} catch (const std::exception &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
