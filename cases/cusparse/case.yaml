description: A sparse matrix-vector product through cuSPARSE's generic API
libs: [cusparse]
run: { stdout: "^ok$" }
expect:
  - { when: { cuda: "<10.1" }, fails: compile }
