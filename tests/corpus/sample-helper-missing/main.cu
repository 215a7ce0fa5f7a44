#include <helper_cuda.h>
int main() {}
