# Builds the CUDA matrix on CPU runners, runs it on a GPU runner, and compares it with the last night.
# Start it from a pipeline schedule.
stages: [prepare, build, run]

workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule" || $CI_PIPELINE_SOURCE == "web"

variables:
  # Arguments that choose the cells, such as --profile=nightly.
  SELECTION: ""
  # GitLab caches only what is inside the project's folder.
  MATRIX_TOOLKIT_DIR: $CI_PROJECT_DIR/.matrix/toolkits
  MATRIX_CACHE_DIR: $CI_PROJECT_DIR/.matrix/cache
  MATRIX_CACHE_SIZE: 1GB

matrix-binary:
  stage: prepare
  image: rust:bookworm
  script:
    - cargo install cuda-matrix --locked --root .matrix
  cache: { key: matrix-binary, paths: [.matrix/bin, .matrix/.crates.toml, .matrix/.crates2.json] }
  artifacts: { paths: [.matrix/bin/matrix], expire_in: 1 day }

cuda-build:
  stage: build
  image: buildpack-deps:bookworm
  parallel: 3
  script:
    # Cells that fail travel in the bundle, and the last job judges them.
    - .matrix/bin/matrix build --shard "$CI_NODE_INDEX/$CI_NODE_TOTAL" --bundle ".matrix/$CI_NODE_INDEX.bundle" $SELECTION || test -f ".matrix/$CI_NODE_INDEX.bundle"
  cache: { key: cuda-$CI_NODE_INDEX, paths: [.matrix/toolkits, .matrix/cache], when: always }
  artifacts: { paths: [.matrix/*.bundle], expire_in: 1 day }

cuda-run:
  stage: run
  image: buildpack-deps:bookworm
  # The tag of your GPU runner. It needs the driver alone.
  tags: [gpu]
  when: always
  script:
    - for bundle in .matrix/*.bundle; do .matrix/bin/matrix run --bundle "$bundle" --require-gpu --out "$bundle.ran" || test -d "$bundle.ran"; done
    - .matrix/bin/matrix merge .matrix/*.ran --out cuda-report $(test -d .matrix/last-night && echo --baseline .matrix/last-night)
    # Only a good night becomes the baseline, so a regression stays red until it is mended or expected.
    - .matrix/bin/matrix report cuda-report --out .matrix/last-night >/dev/null
  cache: { key: cuda-results, paths: [.matrix/last-night] }
  artifacts:
    when: always
    expose_as: CUDA compatibility table
    paths: [cuda-report/index.html, cuda-report/]
    reports: { junit: cuda-report/junit.xml }
