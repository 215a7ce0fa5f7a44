#include <curand.h>
__global__ void run(curandState *state) {}
int main() {}
