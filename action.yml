name: uroce
description: Gives the later steps of a job an RDMA device, with no hardware or kernel module.

inputs:
  archive:
    description: >-
      The path or URL of a uroce-VERSION-linux-ARCH.tar.gz. Without it, the action builds one from
      its own source, and caches that.
    default: ""
  sha256:
    description: The archive's SHA-256 checksum. An http URL needs it.
    default: ""
  device:
    description: >-
      With true, every later step sees the device. With false, only commands under `uroce run` do.
    default: "true"

outputs:
  folder:
    description: Where the archive is unpacked.
    value: ${{ steps.install.outputs.folder }}

runs:
  using: composite
  steps:
    - id: plan
      if: inputs.archive == ''
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/packaging/github-action.sh" plan
      env:
        INPUT_SHA256: ${{ inputs.sha256 }}
        INPUT_DEVICE: ${{ inputs.device }}

    - id: cache
      if: inputs.archive == ''
      uses: actions/cache/restore@v4
      with:
        path: ${{ steps.plan.outputs.cache }}
        key: ${{ steps.plan.outputs.key }}

    - id: build
      if: inputs.archive == '' && steps.cache.outputs.cache-hit != 'true'
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/packaging/github-action.sh" build

    # At once, as a job whose tests then fail would save nothing at its end.
    - if: inputs.archive == '' && steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ steps.plan.outputs.cache }}
        key: ${{ steps.plan.outputs.key }}

    - id: install
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/packaging/github-action.sh" install
      env:
        INPUT_ARCHIVE: ${{ inputs.archive }}
        INPUT_SHA256: ${{ inputs.sha256 }}
        INPUT_DEVICE: ${{ inputs.device }}
