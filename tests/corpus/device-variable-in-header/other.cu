__device__ int total;
