#include <cstdio>
#include <exception>
#include <grayscale/grayscale.hpp>

int main() try {
    const std::vector<grayscale::Rgb> pixels = {{0, 0, 0}, {255, 0, 0}, {0, 255, 0}, {0, 0, 255}, {255, 255, 255}};
    const std::vector<std::uint8_t> expected = {0, 76, 150, 29, 255};
    if (grayscale::convert(pixels) != expected) {
        std::fputs("wrong gray levels for the primary colors\n", stderr);
        return 1;
    }
    if (!grayscale::convert({}).empty()) {
        std::fputs("an empty image gave pixels\n", stderr);
        return 1;
    }
    return 0;
} catch (const std::exception &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
