struct Table { static __constant__ float values[4]; };
int main() {}
