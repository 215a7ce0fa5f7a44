description: Multiply two matrices with cuBLAS from the host
libs: [cublas]
link: [shared, static]
run: { stdout: "^ok$" }
