__global__ void run(__int128 *v) { atomicCAS(v, v[1], v[2]); }
int main() {}
