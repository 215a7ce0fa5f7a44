description: Call cuBLAS from a kernel, which CUDA 10.0 removed
rdc: true
libs: [cublas]
overrides:
  - { when: { cuda: "<10" }, libs: [cublas_device, cudadevrt] }
run: { stdout: "^ok$" }
expect:
  - { when: { cuda: ">=13" }, fails: compile }
  - { when: { cuda: ">=10", code: machine }, fails: device-link }
  # With PTX alone, the driver does the device link.
  - { when: { cuda: ">=10", code: ptx }, fails: load }
