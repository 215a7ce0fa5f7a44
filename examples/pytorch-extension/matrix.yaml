# `matrix run` builds each case for each toolkit and architecture, and runs it if there is a GPU.
toolkits: [12.4, 12.8, 13.0]  # downloaded when needed; add `latest` for the newest release, or a range such as ">=12.4"
archs: [sm_80, sm_90, compute_75]  # sm_ is machine code and compute_ is PTX; also native, oldest, newest
# link: [shared, static]
# compilers: [gcc-11, clang-18]
profiles:  # chosen with --profile; the pipelines of `matrix init --ci` use these two
  quick: { toolkits: [12.4, 13.0], archs: [sm_90] }
  nightly: { toolkits: [12.4, 12.8, 13.0, latest] }
cases:
  - name: pytorch-extension
    python: { source: ., test: pytest }
    overrides:  # a build of PyTorch that suits each toolkit
      - { when: { cuda: "<12.6" }, pip: ["torch==2.6.*"] }
      - { when: { cuda: ">=12.6, <13" }, pip: ["torch==2.10.*"] }
      - { when: { cuda: ">=13" }, pip: ["torch==2.11.*"] }
