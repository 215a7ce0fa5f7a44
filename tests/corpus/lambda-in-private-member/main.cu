template <class F> __global__ void run(F f) { f(); }
class Job { void start() { run<<<1, 1>>>([] __device__ {}); } };
int main() {}
