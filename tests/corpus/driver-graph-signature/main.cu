#include <cuda.h>
int main() { CUgraphExec e; CUgraphNode n; char log[9]; cuGraphInstantiate(&e, 0, &n, log, 9); }
