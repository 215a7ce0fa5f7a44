struct Job { __global__ void run() {} };
int main() {}
