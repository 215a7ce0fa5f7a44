description: Read another block's shared memory within a thread block cluster
run: { stdout: "^ok$" }
expect:
  - { when: { cuda: "<11.8" }, fails: compile }
  - { when: { arch: "<sm_90" }, fails: compile }
