__device__ int total;
int main() {}
