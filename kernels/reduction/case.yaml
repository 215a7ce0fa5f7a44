description: A tree reduction in dynamic shared memory
# compute_70 is for NVRTC 9.2 and 10.x, which know neither of the others.
archs: [compute_70, compute_80, sm_90]
kernel:
  name: block_sums
  grid: [4]
  block: [256]
  shared: 1024
  args:
    - { type: i32, count: 1024, data: { start: 0, step: 1 } }
    - { type: i32, count: 4, expect: [32640, 98176, 163712, 229248] }
