extern __device__ int total;
__global__ void run() { total = 1; }
int main() {}
