#include <cufft.h>
int main() { return CUFFT_LICENSE_ERROR; }
