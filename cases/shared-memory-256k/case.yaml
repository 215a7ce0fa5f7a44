description: 256 KiB of static shared memory, which a PTX-only build accepts and the driver refuses
run: { stdout: "^ok$" }
expect:
  - { when: { code: machine }, fails: compile, because: static-shared-too-large }
  - { when: { code: ptx }, fails: load, because: static-shared-too-large }
