#include <cstdio>
#include <exception>
#include <grayscale/grayscale.hpp>

int main() try {
    // Level n occurs n times.
    std::vector<grayscale::Rgb> pixels;
    for (unsigned level = 0; level < 256; level++) {
        const auto gray = static_cast<std::uint8_t>(level);
        pixels.insert(pixels.end(), level, grayscale::Rgb{gray, gray, gray});
    }
    const auto bins = grayscale::histogram(pixels);
    for (unsigned level = 0; level < 256; level++) {
        if (bins.at(level) != level) {
            std::fprintf(stderr, "level %u was counted %u times\n", level, bins[level]);
            return 1;
        }
    }
    return 0;
} catch (const std::exception &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
