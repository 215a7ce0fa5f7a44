__global__ void run(float4 *v) { atomicAdd(v, v[1]); }
int main() {}
