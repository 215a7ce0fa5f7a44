__global__ void run(volatile float *v) {
    float r[64];
#pragma unroll
    for (int i = 0; i < 64; i++) r[i] = v[i];
#pragma unroll
    for (int i = 0; i < 64; i++) v[i] = r[63 - i];
}
int main() {}
