template <class T> __global__ void run(T *v) { extern __shared__ T tile[]; *v = tile[0]; }
int main() { run<<<1, 1>>>((int *)0); run<<<1, 1>>>((float *)0); }
