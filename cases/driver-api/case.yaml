description: Allocate, launch and copy through the driver API
libs: [cuda]
run: { stdout: "^ok$" }
expect:
  # cudaGetFuncBySymbol came with 11.0.
  - { when: { cuda: "<11" }, fails: compile }
