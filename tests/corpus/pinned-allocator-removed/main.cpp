#include <thrust/system/cuda/experimental/pinned_allocator.h>
int main() {}
