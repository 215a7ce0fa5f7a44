int main() { return cudaThreadSynchronize(); }
