name: Set up ironctl
description: Installs ironctl and gVisor on a Debian or Ubuntu runner, so that later steps can use `ironctl exec`.

inputs:
  version:
    description: A tag or branch of ironctl to build. With latest, an ironctl on PATH is used, or else this action's own revision.
    default: latest
  package:
    description: A .deb from `./dev package`, to install instead of building one.
    default: ""

outputs:
  package:
    description: The .deb that was installed, for a cache. Empty if ironctl was there already.
    value: ${{ steps.install.outputs.package }}

runs:
  using: composite
  steps:
    - id: install
      shell: bash
      run: '"$GITHUB_ACTION_PATH/../packaging/github/install" --sandbox'
      env:
        INPUT_VERSION: ${{ inputs.version }}
        INPUT_PACKAGE: ${{ inputs.package }}
        SOURCE_URL: ${{ github.server_url }}/${{ github.action_repository }}
