int limit() { return 1; }
template <class T> __host__ __device__ int clamp(T) { return limit(); }
__global__ void run(int *v) { *v = clamp(1); }
int main() {}
