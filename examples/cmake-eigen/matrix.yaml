# `matrix run` builds each case for each toolkit and architecture, and runs it if there is a GPU.
toolkits: [12.4, 12.8, 13.0]  # downloaded when needed; add `latest` for the newest release, or a range such as ">=12.4"
archs: [project, sm_80, sm_90, compute_75]  # sm_ is machine code and compute_ is PTX; project is the build's own choice
# link: [shared, static]
# compilers: [gcc-11, clang-18]
profiles:  # chosen with --profile; the pipelines of `matrix init --ci` use these two
  quick: { toolkits: [12.4, 13.0], archs: [project, sm_90] }
  nightly: { toolkits: [12.4, 12.8, 13.0, latest] }
cases:
  - name: cmake-eigen
    cmake: { source: ., options: [] }  # its CTest tests are run
    packages: [eigen]  # from conda-forge
