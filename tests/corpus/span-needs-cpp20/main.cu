#include <span>
int sum(std::span<int> values);
int main() {}
