__global__ void run(int *v) { *v = __dp4a(v[0], v[1], v[2]); }
int main() {}
