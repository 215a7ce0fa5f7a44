description: A block-wide sum with CUB, which the toolkit ships from 11.0 on
run: { stdout: "^ok$" }
expect:
  - { when: { cuda: "<11" }, fails: compile }
