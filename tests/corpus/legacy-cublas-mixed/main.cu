#include <cublas.h>
#include <cublas_v2.h>
int main() {}
