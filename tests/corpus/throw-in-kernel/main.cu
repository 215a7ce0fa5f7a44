__global__ void run(int v) { if (v) throw 1; }
int main() {}
