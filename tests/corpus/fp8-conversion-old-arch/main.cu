__global__ void run(short *v) { asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %1;" : "=h"(*v) : "f"(1.f)); }
int main() {}
