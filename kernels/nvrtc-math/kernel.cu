// NVRTC has no system headers, so these functions have to come from its built-in ones.
extern "C" __global__ void round_trip(const double *in, double *out) {
    int i = (blockIdx.y * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    out[i] = exp(log(in[i])) * hypot(sin(in[i]), cos(in[i]));
}
