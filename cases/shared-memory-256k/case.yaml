description: 256 KiB of static shared memory, which a PTX-only build accepts and the driver refuses
run: { stdout: "^ok$" }
expect:
  - { when: { code: machine }, fails: compile }
  - { when: { code: ptx }, fails: load }
