# Builds the CUDA matrix on CPU runners, runs it on a GPU runner, and compares it with the last night.
name: cuda-matrix

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency: cuda-matrix

env:
  # The git repository that matrix is installed from, and the revision of the matrix that wrote this file.
  # The repository must have that revision. If it is private, give git its credentials in a step before
  # `cargo install`, and set CARGO_NET_GIT_FETCH_WITH_CLI to "true" here.
  MATRIX_SOURCE: @SOURCE@
  MATRIX_REVISION: "@REVISION@"
  # Arguments that choose the cells, such as --profile=nightly.
  SELECTION: "@NIGHTLY@"
  MATRIX_TOOLKIT_DIR: /home/runner/cuda-matrix/toolkits
  MATRIX_CACHE_DIR: /home/runner/cuda-matrix/cache
  MATRIX_CACHE_SIZE: 1GB

jobs:
  plan:
    runs-on: ubuntu-24.04
    # An old C library, so that the binary also starts on an older GPU host.
    container: rust:bookworm
    defaults: { run: { shell: bash } }
    outputs:
      jobs: ${{ steps.list.outputs.jobs }}
    steps:
      - uses: actions/checkout@v5
        with: { submodules: recursive }
      - run: cargo install --git "${MATRIX_SOURCE:?set the CI variable MATRIX_GIT_URL}" --rev "$MATRIX_REVISION" cuda-matrix --locked --root installed
      - id: list
        run: |
          read -ra selection <<<"$SELECTION"
          installed/bin/matrix lock --new-releases "${selection[@]}"
          cp matrix.lock installed/bin
          jobs=$(installed/bin/matrix list --format github "${selection[@]}")
          echo "jobs=$jobs" >>"$GITHUB_OUTPUT"
      - uses: actions/upload-artifact@v6
        with: { name: matrix, path: installed/bin, retention-days: 1 }

  build:
    needs: plan
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.jobs) }}
    steps:
      - uses: actions/checkout@v5
        with: { submodules: recursive }
      - uses: actions/download-artifact@v7
        with: { name: matrix, path: "${{ runner.temp }}" }
      # Every shard uses the releases that the first job found.
      - run: cp "$RUNNER_TEMP/matrix.lock" .
      - uses: actions/cache@v5
        with:
          path: ${{ env.MATRIX_TOOLKIT_DIR }}
          key: cuda-toolkits-${{ matrix.index }}-${{ hashFiles('matrix.lock', 'matrix.yaml') }}
      - uses: actions/cache@v5
        with:
          path: ${{ env.MATRIX_CACHE_DIR }}
          key: cuda-steps-${{ matrix.index }}-${{ github.run_id }}
          restore-keys: cuda-steps-${{ matrix.index }}-
      - name: Build
        env:
          SHARD: ${{ matrix.shard }}
          BUNDLE: ${{ runner.temp }}/${{ matrix.index }}.bundle
        # Cells that fail travel in the bundle, and the last job judges them.
        run: |
          read -ra selection <<<"$SELECTION"
          chmod +x "$RUNNER_TEMP/matrix"
          "$RUNNER_TEMP/matrix" build --shard "$SHARD" --bundle "$BUNDLE" "${selection[@]}" || test -f "$BUNDLE"
      - uses: actions/upload-artifact@v6
        with: { name: "bundle-${{ matrix.index }}", path: "${{ runner.temp }}/*.bundle", compression-level: 0, retention-days: 1 }

  run:
    needs: [plan, build]
    if: ${{ !cancelled() && needs.plan.result == 'success' }}
    # Add the labels of your GPU runner. It needs the driver alone.
    runs-on: [self-hosted, linux, x64]
    env:
      MATRIX_TOOLKIT_DIR: ""
      MATRIX_CACHE_DIR: ""
    steps:
      - uses: actions/download-artifact@v7
        with: { path: "${{ runner.temp }}/work", merge-multiple: true }
      - uses: actions/cache/restore@v5
        with: { path: "${{ runner.temp }}/last-night", key: "cuda-results-${{ github.run_id }}", restore-keys: cuda-results- }
      - name: Run on the GPU
        working-directory: ${{ runner.temp }}/work
        run: |
          chmod +x matrix
          for bundle in *.bundle; do
            env -u GITHUB_ACTIONS ./matrix run --bundle "$bundle" --require-gpu --out "ran-$bundle" || test -d "ran-$bundle"
          done
      - name: Compare with the last night
        working-directory: ${{ runner.temp }}/work
        run: |
          baseline=()
          if [ -d ../last-night ]; then baseline=(--baseline ../last-night); fi
          ./matrix merge ran-* --out report "${baseline[@]}"
          ./matrix report report --out ../last-night >/dev/null
      # Only a good night becomes the baseline, so a regression stays red until it is fixed or expected.
      - uses: actions/cache/save@v5
        with: { path: "${{ runner.temp }}/last-night", key: "cuda-results-${{ github.run_id }}" }
      - name: Publish junit.xml and the page
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v6
        with: { name: cuda-report, path: "${{ runner.temp }}/work/report" }
