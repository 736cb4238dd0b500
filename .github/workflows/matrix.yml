name: Matrix

on:
  schedule:
    # Twice a week, as GitHub drops a cache entry that goes unused for seven days.
    - cron: "23 3 * * 1,4"
  workflow_dispatch:
    inputs:
      args:
        description: Arguments of `torchwhen matrix`, such as a case's name
      releases:
        description: all, minors, last:N, a comma list or a PEP 440 range

permissions:
  contents: read

concurrency: matrix-${{ github.ref }}

env:
  # A run with inputs is a trial: it has a baseline of its own, and is not published.
  MATRIX: ${{ (inputs.args || inputs.releases) && 'trial' || 'torchwhen' }}

jobs:
  cpu:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./
        with:
          name: ${{ env.MATRIX }}
          shard: ${{ matrix.shard }}/${{ strategy.job-total }}
          releases: ${{ inputs.releases }}
          args: ${{ inputs.args }}

  cuda:
    # Opt-in: set the repository variable GPU_RUNNER to the label of a runner with a GPU.
    if: vars.GPU_RUNNER != ''
    runs-on: ${{ vars.GPU_RUNNER }}
    timeout-minutes: 360
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Check that there is a GPU
        run: nvidia-smi
      - uses: ./
        with:
          name: ${{ env.MATRIX }}
          shard: 1/1
          releases: ${{ inputs.releases }}
          args: --config .github/cuda.yaml ${{ inputs.args }}

  report:
    needs: [cpu, cuda]
    # Also after a shard has failed: its releases then show as not run.
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    outputs:
      publish: ${{ steps.site.outcome == 'success' }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./
        with:
          name: ${{ env.MATRIX }}
          merge: true
          fail-on: new
      # A new break fails this job, and is published all the same.
      - name: Make the page the site's front page
        id: front
        if: >-
          !cancelled() && hashFiles('torchwhen-report/matrix.html') != ''
          && env.MATRIX != 'trial'
        run: cp torchwhen-report/matrix.html torchwhen-report/index.html
      - uses: actions/upload-pages-artifact@v5
        id: site
        if: ${{ !cancelled() && steps.front.outcome == 'success' }}
        with:
          path: torchwhen-report

  pages:
    needs: report
    # A scheduled run is always on the default branch.
    if: >-
      !cancelled() && needs.report.outputs.publish == 'true'
      && (github.event_name == 'schedule'
      || github.ref_name == github.event.repository.default_branch)
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - uses: actions/deploy-pages@v5
        id: deploy
