description: Fused multiply-add in bfloat16
run: { stdout: "^ok$" }
expect:
  - { when: { cuda: "<11" }, fails: compile }
  - { when: { arch: "<sm_80" }, fails: compile }
