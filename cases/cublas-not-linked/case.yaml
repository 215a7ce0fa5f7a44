description: Call cuBLAS from the host without -lcublas
link: [shared, static]
run: { stdout: "^ok$" }
expect:
  - { fails: link, because: library-not-linked }
