#include <vector>
__global__ void run(std::vector<int> *v) { v->push_back(1); }
int main() {}
