#include <cuda.h>
int main() { CUcontext context; cuInit(0); cuCtxCreate(&context, 0, 0); }
