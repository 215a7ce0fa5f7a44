constexpr int weights[] = {1, 2, 3};
__global__ void run(int *v) { *v = weights[*v]; }
int main() {}
