# Builds a pull request and its base branch without a GPU, and posts what changed.
name: cuda-matrix-pr

on: pull_request

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: cuda-matrix-${{ github.event.number }}
  cancel-in-progress: true

env:
  # The git repository that matrix is installed from, and the revision of the matrix that wrote this file.
  # The repository must have that revision. If it is private, give git its credentials in a step before
  # `cargo install`, and set CARGO_NET_GIT_FETCH_WITH_CLI to "true" here.
  MATRIX_SOURCE: @SOURCE@
  MATRIX_REVISION: "@REVISION@"
  # Arguments that choose the cells, such as --profile=quick.
  SELECTION: "@QUICK@"
  MATRIX_CACHE_SIZE: 1GB

jobs:
  build:
    runs-on: ubuntu-24.04
    steps:
      # Both checkouts have the same folder name, so that they share the build cache.
      - uses: actions/checkout@v5
        with: { path: head/project, submodules: recursive, persist-credentials: false }
      - uses: actions/checkout@v5
        with: { path: base/project, submodules: recursive, persist-credentials: false, ref: "${{ github.event.pull_request.base.sha }}" }
      - id: binary
        uses: actions/cache@v5
        with: { path: installed, key: "cuda-matrix-${{ env.MATRIX_REVISION }}" }
      - if: steps.binary.outputs.cache-hit != 'true'
        run: cargo install --git "${MATRIX_SOURCE:?set the CI variable MATRIX_GIT_URL}" --rev "$MATRIX_REVISION" cuda-matrix --locked --root installed
      - uses: actions/cache@v5
        with:
          path: ~/.cache/cuda-matrix
          key: cuda-pull-request-${{ github.event.pull_request.base.sha }}
          restore-keys: cuda-pull-request-
      - name: Build both branches
        run: |
          read -ra selection <<<"$SELECTION"
          matrix=$PWD/installed/bin/matrix
          # The base branch may fail, or have no matrix.yaml yet.
          (cd base/project && env -u GITHUB_ACTIONS "$matrix" build --out ../../old "${selection[@]}" >/dev/null) || true
          baseline=()
          if [ -f old/results.json ]; then baseline=(--baseline ../../old); fi
          cd head/project && "$matrix" run --no-run --out ../../new "${baseline[@]}" "${selection[@]}"
      - name: Post the summary
        # A fork's token cannot comment. The job's own summary has the table.
        if: ${{ !cancelled() && hashFiles('old/results.json') != '' && hashFiles('new/results.json') != '' && !github.event.pull_request.head.repo.fork }}
        env:
          GH_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.pull_request.html_url }}
        run: |
          installed/bin/matrix diff --markdown old new >summary.md || test -s summary.md
          gh pr comment "$PULL_REQUEST" --body-file summary.md --edit-last --create-if-none
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v6
        with: { name: cuda-report, path: new }
