description: 256 KiB of static shared memory, where only the JIT's log names the cause of a PTX failure
# compute_70 is for NVRTC 9.2 and 10.x, which know neither of the others.
archs: [compute_70, compute_80, sm_90]
kernel:
  name: mirror
  grid: [1]
  block: [256]
  args:
    - { type: i32, count: 256, expect: { start: 65535, step: -1 } }
expect:
  - { when: { code: machine }, fails: compile, because: static-shared-too-large }
  - { when: { code: ptx }, fails: load, because: static-shared-too-large }
