#include <thrust/version.h>
int main() { thrust::tuple<int, int> both; }
