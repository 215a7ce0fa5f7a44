__global__ void run(unsigned *v) {
    asm("mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%0,%1},{%2,%2,%2,%2},{%2,%2},{%2,%2};"
        : "=r"(v[0]), "=r"(v[1]) : "r"(v[2]));
}
int main() {}
