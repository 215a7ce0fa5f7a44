__global__ void run(__grid_constant__ int value) {}
int main() {}
