description: 192 KiB of static shared memory, which ptxas refuses for sm_90 and an H100 runs from PTX
run: { stdout: "^ok$" }
expect:
  # sm_90a is left out because ptxas accepts it.
  - { when: { arch: "<sm_90", code: machine }, fails: compile, because: static-shared-too-large }
  - { when: { arch: [sm_90, sm_90+ptx] }, fails: compile, because: static-shared-too-large }
