__global__ void run() { asm volatile("setmaxnreg.inc.sync.aligned.u32 232;"); }
int main() {}
