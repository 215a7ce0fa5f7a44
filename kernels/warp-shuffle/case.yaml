description: Sum each warp's values with shuffles
# compute_70 is for NVRTC 9.2 and 10.x, which know neither of the others.
archs: [compute_70, compute_80, sm_90]
kernel:
  name: warp_sums
  grid: [1]
  block: [128]
  args:
    - { type: u32, count: 128, data: { start: 1, step: 1 } }
    - { type: u32, count: 4, expect: [528, 1552, 2576, 3600] }
