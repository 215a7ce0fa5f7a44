__global__ void run(int n, ...) {}
int main() {}
