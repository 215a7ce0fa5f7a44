struct Shape { __device__ virtual int area(); };
struct Square : Shape { int area() override; };
int main() {}
