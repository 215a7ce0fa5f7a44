#include <cusparse.h>
int main() { csrsv2Info_t info; cusparseCreateCsrsv2Info(&info); }
