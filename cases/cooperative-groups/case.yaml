description: Synchronize a whole grid in a cooperative launch
run: { stdout: "^ok$" }
expect:
  # Before 11.0, a grid-wide barrier needs relocatable device code.
  - { when: { cuda: "<11", code: machine }, fails: compile }
  - { when: { cuda: "<11" }, fails: load }
