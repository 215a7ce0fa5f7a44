description: Double-precision math functions compiled by NVRTC, in a 2-D launch
# compute_70 is for NVRTC 9.2 and 10.x, which know neither of the others.
archs: [compute_70, compute_80, sm_90]
kernel:
  name: round_trip
  compiler: nvrtc
  grid: [1, 2]
  block: [16, 4]
  args:
    - { type: f64, count: 128, data: { start: 1, step: 0.5 } }
    - { type: f64, count: 128, expect: { start: 1, step: 0.5 }, tolerance: 1e-9 }
