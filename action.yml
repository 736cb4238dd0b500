name: torchwhen
description: Run scripts or a project's tests across PyTorch releases, and publish the table.
branding:
  icon: git-commit
  color: orange

inputs:
  args:
    description: Arguments of `torchwhen matrix`, quoted as in a shell. Nothing is expanded.
    default: ""
  releases:
    description: all, minors, last:N, a comma list or a PEP 440 range.
    default: ""
  fail-on:
    description: "`new` fails the job on a break since the last run, and `any` on any failure."
    default: ""
  readme:
    description: A Markdown file whose torchwhen block is updated. It is not committed.
    default: ""
  out:
    description: The folder for the reports.
    default: torchwhen-report
  shard:
    description: I/N. Runs one part, and keeps its data for a later job that merges.
    default: ""
  merge:
    description: "`true` merges this workflow run's shards instead of running anything."
    default: "false"
  name:
    description: Names the artifact and the baseline. Each matrix in a workflow needs its own.
    default: torchwhen
  python:
    description: The Python that runs torchwhen itself, 3.15 or newer. By default, one is fetched.
    default: ""

outputs:
  report:
    description: The folder with the reports, or empty if none were written.
    value: ${{ steps.run.outputs.report }}

# Inputs reach the shell only through `env`, so none can be read as code.
runs:
  using: composite
  steps:
    - name: Fetch a Python for torchwhen
      id: python
      if: inputs.python == ''
      uses: actions/setup-python@v6
      with:
        python-version: "3.15"
        update-environment: false

    - name: Install torchwhen
      shell: bash
      env:
        PYTHON: ${{ inputs.python || steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/torchwhen-venv"
        "$RUNNER_TEMP/torchwhen-venv/bin/pip" install --quiet --no-compile "$GITHUB_ACTION_PATH"

    - name: Name the artifact and the caches
      id: names
      shell: bash
      env:
        NAME: ${{ inputs.name }}
        SHARD: ${{ inputs.shard }}
        ARGS: ${{ inputs.args }}
      run: |
        mark() { printf '%s\n' "$@" | sha256sum | cut -c1-8; }
        whole="${NAME//[^A-Za-z0-9_-]/-}"
        shards="$whole.shard."
        artifact="$whole"
        if [ -n "$SHARD" ]; then
          artifact="$shards${SHARD//[^0-9]/-}.$(mark "$ARGS")"
        fi
        key="$whole-$(mark "$GITHUB_WORKFLOW" "$NAME" "$artifact")"
        {
          echo "shards=$shards"
          echo "artifact=$artifact"
          echo "key=$key"
          echo "folder=$RUNNER_TEMP/$key"
        } >> "$GITHUB_OUTPUT"

    # Environments would overflow a repository's cache. With these files a run needs one only for
    # the cells that are new. A runner that sets TORCHWHEN_CACHE keeps everything by itself.
    - name: Restore stored results
      id: results
      if: inputs.merge != 'true' && env.TORCHWHEN_CACHE == ''
      uses: actions/cache/restore@v5
      with:
        path: |
          ${{ steps.names.outputs.folder }}/cache/results.sqlite
          ${{ steps.names.outputs.folder }}/cache/resolved
          ${{ steps.names.outputs.folder }}/cache/not-slim
        key: ${{ steps.names.outputs.key }}-results-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: ${{ steps.names.outputs.key }}-results-

    - name: Restore the last run's data
      id: baseline
      if: inputs.shard == ''
      uses: actions/cache/restore@v5
      with:
        path: ${{ steps.names.outputs.folder }}/baseline.json
        key: ${{ steps.names.outputs.key }}-baseline-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: ${{ steps.names.outputs.key }}-baseline-

    - name: Download the shards
      if: inputs.merge == 'true'
      uses: actions/download-artifact@v8
      with:
        pattern: ${{ steps.names.outputs.shards }}*
        path: ${{ steps.names.outputs.folder }}/shards

    - name: Run torchwhen
      id: run
      shell: bash
      env:
        ARGS: ${{ inputs.args }}
        RELEASES: ${{ inputs.releases }}
        FAIL_ON: ${{ inputs.fail-on }}
        README: ${{ inputs.readme }}
        OUT: ${{ inputs.out }}
        SHARD: ${{ inputs.shard }}
        MERGE: ${{ inputs.merge }}
        FOLDER: ${{ steps.names.outputs.folder }}
      run: |
        "$RUNNER_TEMP/torchwhen-venv/bin/python" -P "$GITHUB_ACTION_PATH/.github/action/run.py"

    - name: Save stored results
      if: always() && steps.results.outcome == 'success'
      uses: actions/cache/save@v5
      with:
        path: |
          ${{ steps.names.outputs.folder }}/cache/results.sqlite
          ${{ steps.names.outputs.folder }}/cache/resolved
          ${{ steps.names.outputs.folder }}/cache/not-slim
        key: ${{ steps.results.outputs.cache-primary-key }}

    # A pull request is compared with its base branch, never with its own earlier pushes.
    - name: Save this run's data for the next
      if: >-
        !cancelled() && steps.run.outputs.baseline == 'true'
        && !startsWith(github.event_name, 'pull_request')
      uses: actions/cache/save@v5
      with:
        path: ${{ steps.names.outputs.folder }}/baseline.json
        key: ${{ steps.baseline.outputs.cache-primary-key }}

    - name: Upload the reports
      if: ${{ !cancelled() && steps.run.outputs.report != '' }}
      uses: actions/upload-artifact@v7
      with:
        name: ${{ steps.names.outputs.artifact }}
        path: ${{ steps.run.outputs.report }}
        overwrite: true
