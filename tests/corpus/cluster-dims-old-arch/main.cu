__global__ void __cluster_dims__(2, 1, 1) run() {}
int main() {}
