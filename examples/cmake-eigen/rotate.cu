__global__ void rotate(float2 *points, int count, float angle) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;
    float2 point = points[i];
    points[i] = {point.x * cosf(angle) - point.y * sinf(angle), point.x * sinf(angle) + point.y * cosf(angle)};
}

// Rotates pairs of coordinates in place. Returns whether that worked.
bool rotate_on_gpu(float *coordinates, int count, float angle) {
    float2 *points = nullptr;
    size_t bytes = count * sizeof *points;
    cudaMalloc(&points, bytes);
    cudaMemcpy(points, coordinates, bytes, cudaMemcpyHostToDevice);
    rotate<<<(count + 255) / 256, 256>>>(points, count, angle);
    cudaMemcpy(coordinates, points, bytes, cudaMemcpyDeviceToHost);
    cudaFree(points);
    return cudaGetLastError() == cudaSuccess;
}
