#include <thrust/functional.h>
struct Twice : thrust::unary_function<int, int> {};
int main() {}
