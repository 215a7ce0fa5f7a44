description: Interleave source with PTX when a comment holds non-ASCII letters
# --source-in-ptx does nothing without line information.
flags: [--source-in-ptx, -lineinfo]
run: { stdout: "^ok$" }
expect:
  # ptxas is what refuses it, so a PTX-only build gets through.
  - { when: { cuda: ">=12.8, <13.1", code: machine }, fails: compile, because: source-in-ptx-non-ascii }
