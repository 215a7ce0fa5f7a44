int main() { void *p; cudaMaloc(&p, 4); }
