# Builds and runs the CUDA matrix on a GPU runner, and compares it with the last night.
# Start that from a pipeline schedule. A merge request is built on a CPU runner, and compared with its target branch.
stages: [prepare, run]

workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule" || $CI_PIPELINE_SOURCE == "web"
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"

variables:
  # The git repository that matrix is installed from, and the revision of the matrix that wrote this file.
  # The repository must have that revision. If it is private, give git its credentials in a step before
  # `cargo install`, and set CARGO_NET_GIT_FETCH_WITH_CLI to "true" here.
  MATRIX_SOURCE: @SOURCE@
  MATRIX_REVISION: "@REVISION@"
  # Arguments that choose the cells, such as --profile=nightly.
  SELECTION: "@NIGHTLY@"
  MERGE_REQUEST_SELECTION: "@QUICK@"
  GIT_SUBMODULE_STRATEGY: recursive
  # GitLab caches only what is inside the project's folder.
  MATRIX_TOOLKIT_DIR: $CI_PROJECT_DIR/.matrix/toolkits
  MATRIX_CACHE_DIR: $CI_PROJECT_DIR/.matrix/cache
  MATRIX_CACHE_SIZE: 1GB

matrix-binary:
  stage: prepare
  image: rust:bookworm
  script:
    - cargo install --git "${MATRIX_SOURCE:?set the CI variable MATRIX_GIT_URL}" --rev "$MATRIX_REVISION" cuda-matrix --locked --root .matrix
  cache: { key: matrix-binary, paths: [.matrix/bin, .matrix/.crates.toml, .matrix/.crates2.json] }
  artifacts: { paths: [.matrix/bin/matrix], expire_in: 1 day }

# One job builds and runs, because a bundle with CUDA's libraries exceeds GitLab's default limit of 100 MB for artifacts.
cuda-run:
  stage: run
  rules: [{ if: $CI_PIPELINE_SOURCE != "merge_request_event" }]
  image: buildpack-deps:bookworm
  # The tag of your GPU runner. For container toolkits it needs the shell executor, and Docker or Podman.
  tags: [gpu]
  script:
    - .matrix/bin/matrix lock --new-releases $SELECTION
    - .matrix/bin/matrix run --require-gpu --out cuda-report $(test -d .matrix/last-night && echo --baseline .matrix/last-night) $SELECTION
    # Only a good night becomes the baseline, so a regression stays red until it is fixed or expected.
    - .matrix/bin/matrix report cuda-report --out .matrix/last-night >/dev/null
  cache:
    - { key: cuda-results, paths: [.matrix/last-night] }
    - { key: cuda-toolkits, paths: [.matrix/toolkits, .matrix/cache], when: always }
  artifacts:
    when: always
    expose_as: CUDA compatibility table
    paths: [cuda-report/index.html, cuda-report/]
    reports: { junit: cuda-report/junit.xml }

cuda-merge-request:
  stage: run
  rules: [{ if: $CI_PIPELINE_SOURCE == "merge_request_event" }]
  image: buildpack-deps:bookworm
  script:
    - matrix=$PWD/.matrix/bin/matrix
    - git fetch --depth=1 origin "$CI_MERGE_REQUEST_TARGET_BRANCH_NAME"
    # Both checkouts have the same folder name, so that they share the build cache.
    - base=$(mktemp -d)/${PWD##*/} && git worktree add --detach "$base" FETCH_HEAD
    # The target branch may fail, or have no matrix.yaml yet.
    - (cd "$base" && git submodule update --init --recursive && "$matrix" build --out old $MERGE_REQUEST_SELECTION >/dev/null) || true
    - '"$matrix" run --no-run --out cuda-report $(test -f "$base/old/results.json" && echo --baseline "$base/old") $MERGE_REQUEST_SELECTION'
  cache: { key: cuda-merge-requests, paths: [.matrix/toolkits, .matrix/cache], when: always }
  artifacts:
    when: always
    expose_as: CUDA compatibility table
    paths: [cuda-report/index.html, cuda-report/]
    reports: { junit: cuda-report/junit.xml }
