description: Copy from global to shared memory with cp.async
run: { stdout: "^ok$" }
expect:
  - { when: { cuda: "<11" }, fails: compile }
  - { when: { arch: "<sm_80" }, fails: compile }
