#include <cuda/std/type_traits>
int main() {
    auto twice = [] __device__(int v) { return 2 * v; };
    cuda::std::invoke_result_t<decltype(twice), int> result{};
}
