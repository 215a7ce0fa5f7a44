int main() {
    cudaGraph_t graph{};
    cudaGraphNode_t a{}, b{};
    cudaGraphAddDependencies(graph,
        &a, &b, 1);
}
