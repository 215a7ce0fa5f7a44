int main() { cudaGraphConditionalHandle handle; }
