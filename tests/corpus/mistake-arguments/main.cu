int main() { void *p; cudaMemcpy(p, p, 4); }
