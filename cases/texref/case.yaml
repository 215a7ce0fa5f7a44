description: Read through a texture reference, which CUDA 12.0 removed
run: { stdout: "^ok$" }
expect:
  - { when: { cuda: ">=12" }, fails: compile, because: texture-references-removed }
