description: Shuffle, vote and match within a warp
run: { stdout: "^ok$" }
expect:
  - { when: { arch: "<sm_70" }, fails: compile }
