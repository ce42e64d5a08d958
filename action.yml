name: torchlint
description: Report the NaN and Inf hazards that a pull request brings to PyTorch code.

inputs:
  since:
    description: Report only findings that came after the merge base with this branch or commit. Empty for all.
    default: ${{ github.base_ref && format('origin/{0}', github.base_ref) || '' }}
  paths:
    description: Files and folders to check, one a line.
    default: .
  args:
    description: More flags for `torchlint check`, split at white space.
    default: ""
  working-directory:
    description: Where the repository is checked out.
    default: .

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.14"
        update-environment: false

    - id: install
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      # -I keeps the checked project's files from standing in for venv and pip.
      run: |
        "$PYTHON" -I -m venv "$RUNNER_TEMP/torchlint"
        scripts="$RUNNER_TEMP/torchlint/bin"
        [ -d "$scripts" ] || scripts="$RUNNER_TEMP/torchlint/Scripts"
        "$scripts/python" -I -m pip install --quiet --disable-pip-version-check "$GITHUB_ACTION_PATH"
        echo "torchlint=$scripts/torchlint" >> "$GITHUB_OUTPUT"

    - id: deepen
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        SINCE: ${{ inputs.since }}
      # A checkout has one commit by default. If the fetch fails, the check says what is missing.
      run: |
        if [ "$SINCE" = "origin/$GITHUB_BASE_REF" ] && [ "$(git rev-parse --is-shallow-repository)" = true ]; then
          git fetch --quiet --no-tags --no-recurse-submodules --unshallow origin \
            "+refs/heads/$GITHUB_BASE_REF:refs/remotes/$SINCE" "$(git rev-parse HEAD)" || true
        fi

    - id: check
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        TORCHLINT: ${{ steps.install.outputs.torchlint }}
        SINCE: ${{ inputs.since }}
        PATHS: ${{ inputs.paths }}
        ARGS: ${{ inputs.args }}
        PYTHONPATH: ""
      run: |
        set -o noglob
        # shellcheck disable=SC2206
        words=(--output-format=github --no-fix --cache-dir="$RUNNER_TEMP/torchlint-cache" ${SINCE:+"--since=$SINCE"} $ARGS --)
        while read -r path; do
          [ -z "$path" ] || words+=("$path")
        done <<< "$PATHS"
        "$TORCHLINT" check "${words[@]}"
