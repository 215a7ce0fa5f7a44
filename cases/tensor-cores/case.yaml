description: Multiply two 16 x 16 matrices on tensor cores through WMMA
run: { stdout: "^ok$" }
expect:
  - { when: { arch: "<sm_70" }, fails: compile }
