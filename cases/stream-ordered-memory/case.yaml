description: Allocate and free in stream order with cudaMallocAsync
run: { stdout: "^ok$" }
expect:
  - { when: { cuda: "<11.2" }, fails: compile }
