__global__ void run(int *v) { *v = __any(*v); }
int main() {}
