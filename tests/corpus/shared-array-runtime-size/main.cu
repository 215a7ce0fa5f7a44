__global__ void run(int n) { __shared__ float tile[n]; }
int main() {}
