description: Create a cuBLAS handle as the first CUDA call, then use it
libs: [cublas]
link: [shared, static]
run: { stdout: "^ok$" }
