description: Copy from global to shared memory with cp.async
run: { stdout: "^ok$" }
expect:
  - { when: { cuda: "<11" }, fails: compile }
  - { when: { arch: "<sm_80", code: machine }, fails: compile }
  # nvcc passes inline PTX on unread, so the driver is the first to refuse it.
  - { when: { arch: "<sm_80", code: ptx }, fails: load }
