description: Link-time optimization of device code across two files
sources: [main.cu, square.cu]
rdc: true
flags: [-dlto]
# The optimization happens in the device link, which makes machine code.
archs: [sm_80, sm_90]
run: { stdout: "^ok$" }
expect:
  - { when: { cuda: "<11" }, fails: compile }
