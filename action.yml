name: torchlint
description: Report the NaN and Inf hazards that a pull request brings to PyTorch code.

inputs:
  since:
    description: Report only findings that came after the merge base with this branch or commit. Empty for all.
    default: ${{ github.base_ref && format('origin/{0}', github.base_ref) || github.event.merge_group.base_sha || '' }}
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
      # setup-python gives the path to Python's shared library only when it updates the job's environment.
      run: |
        export LD_LIBRARY_PATH="${PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        "$PYTHON" -I -m venv "$RUNNER_TEMP/torchlint"
        scripts="$RUNNER_TEMP/torchlint/bin"
        [ -d "$scripts" ] || scripts="$RUNNER_TEMP/torchlint/Scripts"
        "$scripts/python" -I -m pip install --quiet --disable-pip-version-check "$GITHUB_ACTION_PATH"
        echo "torchlint=$scripts/torchlint" >> "$GITHUB_OUTPUT"

    - id: check
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        TORCHLINT: ${{ steps.install.outputs.torchlint }}
        SINCE: ${{ inputs.since }}
        PATHS: ${{ inputs.paths }}
        ARGS: ${{ inputs.args }}
        PULL_REQUEST_HEAD: ${{ github.event_name == 'pull_request_target' && github.event.pull_request.head.sha || '' }}
        PYTHONPATH: ""
      run: |
        # In a container another user owns the checkout, and git takes an exception only from a global file.
        config="$(mktemp -d "$RUNNER_TEMP/torchlint-XXXXXX")"
        mkdir "$config/git"
        usual="${GIT_CONFIG_GLOBAL:-${XDG_CONFIG_HOME:-$HOME/.config}/git/config}"
        git -C "$config" config --file git/config include.path "$usual" || true
        printf '[safe]\n\tdirectory = *\n' >> "$config/git/config"
        export XDG_CONFIG_HOME="$config"
        [ -z "$GIT_CONFIG_GLOBAL" ] || GIT_CONFIG_GLOBAL="$config/git/config"

        # A checkout has one commit by default. If the fetch fails, the check says what is missing.
        if [ -n "$SINCE$PULL_REQUEST_HEAD" ] && [ "$(git rev-parse --is-shallow-repository)" = true ]; then
          wanted=("$(git rev-parse HEAD)")
          [ "$SINCE" != "origin/$GITHUB_BASE_REF" ] || wanted+=("+refs/heads/$GITHUB_BASE_REF:refs/remotes/$SINCE")
          git fetch --quiet --no-tags --no-recurse-submodules --unshallow origin "${wanted[@]}" || true
        fi

        if [ -n "$PULL_REQUEST_HEAD" ] && ! git merge-base --is-ancestor "$PULL_REQUEST_HEAD" HEAD 2> /dev/null; then
          echo "::error title=torchlint::The checkout does not hold the pull request, as pull_request_target checks" \
            "out the base by default. Run this job on pull_request, which needs no more than read access."
          exit 2
        fi

        export LD_LIBRARY_PATH="${PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        set -o noglob
        # shellcheck disable=SC2206
        words=(--output-format=github --no-fix --cache-dir="$RUNNER_TEMP/torchlint-cache" ${SINCE:+"--since=$SINCE"} $ARGS --)
        while read -r path; do
          [ -z "$path" ] || words+=("$path")
        done <<< "$PATHS"
        "$TORCHLINT" check "${words[@]}"
