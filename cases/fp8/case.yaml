description: Round to the 8-bit float E4M3, which the toolkit emulates below sm_89
run: { stdout: "^ok$" }
expect:
  - { when: { cuda: "<11.8" }, fails: compile }
