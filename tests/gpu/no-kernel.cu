// Uses the GPU without device code of its own, so its architecture does not matter.
int main() {
    void *memory = 0;
    return cudaMalloc(&memory, 16) != cudaSuccess;
}
