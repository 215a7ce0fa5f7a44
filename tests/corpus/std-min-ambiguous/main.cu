__global__ void run(long long *v, float f) { *v = min(*v, f); }
int main() {}
