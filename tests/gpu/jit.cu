// Builds as PTX, fails in the driver's compiler, and checks nothing.
__global__ void reverse(int *data) {
    __shared__ int staged[1 << 16];
    staged[threadIdx.x] = data[threadIdx.x];
    __syncthreads();
    data[threadIdx.x] = staged[data[0]];
}

int main() {
    int *data = 0;
    cudaMalloc(&data, 128);
    reverse<<<1, 32>>>(data);
    cudaDeviceSynchronize();
}
