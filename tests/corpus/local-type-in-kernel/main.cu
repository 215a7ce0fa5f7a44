template <class T> __global__ void run(T) {}
class Job { struct Op {}; public: void start() { run<<<1, 1>>>(Op{}); } };
int main() {}
