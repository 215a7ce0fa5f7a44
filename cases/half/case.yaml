description: Half-precision arithmetic, two values at a time
run: { stdout: "^ok$" }
expect:
  - { when: { arch: "<sm_53" }, fails: compile }
