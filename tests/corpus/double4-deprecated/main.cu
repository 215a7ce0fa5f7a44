int main() { double4 value{}; return value.x; }
