description: Scale one vector and add it to another
# compute_70 is for NVRTC 9.2 and 10.x, which know neither of the others.
archs: [compute_70, compute_80, sm_90]
kernel:
  name: saxpy
  grid: [4]
  block: [256]
  args:
    - { type: i32, value: 1000 }
    - { type: f32, value: 2 }
    - { type: f32, count: 1000, data: { start: 0, step: 1 } }
    - { type: f32, count: 1000, data: 1, expect: { start: 1, step: 2 }, tolerance: 1e-6 }
