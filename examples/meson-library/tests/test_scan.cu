#include "scan.h"
#include <cstdlib>

int main(int, char **argv) {
    int count = atoi(argv[1]), *values;
    if (cudaMallocManaged(&values, count * sizeof *values) != cudaSuccess) return 1;
    for (int i = 0; i < count; i++) values[i] = i + 1;
    if (!inclusive_scan(values, count)) return 1;
    for (int i = 0; i < count; i++) {
        if (values[i] != (i + 1) * (i + 2) / 2) return 1;
    }
}
