struct Counter { int n; __device__ Counter() { n = clock(); } };
__device__ Counter counter;
int main() {}
