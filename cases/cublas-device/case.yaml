description: Call cuBLAS from a kernel, which CUDA 10.0 removed
rdc: true
libs: [cublas]
overrides:
  - { when: { cuda: "<10" }, libs: [cublas_device, cudadevrt] }
run: { stdout: "^ok$" }
expect:
  - { when: { cuda: ">=13" }, fails: compile, because: device-cublas-removed }
  - { when: { cuda: ">=10", code: machine }, fails: device-link, because: device-cublas-removed }
  # With PTX alone, the driver does the device link.
  - { when: { cuda: ">=10", code: ptx }, fails: load }
