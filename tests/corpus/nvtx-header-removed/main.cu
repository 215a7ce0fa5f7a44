#include <nvToolsExt.h>
int main() {}
