int main() { __managed__ int count; }
