name: ironctl scan
description: Grades how well workloads are contained, reports on the pull request, and can fail the job.
branding: {icon: box, color: gray-dark}

inputs:
  target:
    description: A container's name, or the path that the mode reads.
    required: true
  mode:
    description: container, repository, or a format of `ironctl scan` without its dashes, such as compose, k8s or helm.
    default: container
  service:
    description: One service of a Compose file. Without it, all are graded.
    default: ""
  values:
    description: Values files for the mode helm, one on each line.
    default: ""
  exclude:
    description: Globs to leave out of a folder, one on each line.
    default: ""
  min-score:
    description: The job fails below this score.
    default: "0"
  policy-check:
    description: Whether the job also fails if a pod breaks one of the seven admission rules.
    default: "false"
  comment:
    description: Whether to keep one comment with the report on the pull request. It needs `pull-requests` to be writable.
    default: "true"
  badge:
    description: Whether to write an SVG badge and upload it as an artifact.
    default: "false"
  upload-sarif:
    description: Whether to send the findings to code scanning. It needs `security-events` to be writable.
    default: "false"
  version:
    description: A tag or branch of ironctl to build. With latest, an ironctl on PATH is used, or else this action's own revision.
    default: latest
  github-token:
    description: For the comment.
    default: ${{ github.token }}

outputs:
  score:
    description: That of the weakest workload, from 0 to 100.
    value: ${{ steps.scan.outputs.score }}
  grade:
    description: A, B, C, D or F.
    value: ${{ steps.scan.outputs.grade }}
  scorecard:
    description: The file with the report in Markdown.
    value: ${{ steps.scan.outputs.scorecard }}
  badge-path:
    description: The badge's file, if one was asked for.
    value: ${{ steps.scan.outputs.badge-path }}
  sarif-path:
    description: The SARIF file, if one was asked for.
    value: ${{ steps.scan.outputs.sarif-path }}
  passed:
    description: Whether the target was graded and met min-score.
    value: ${{ steps.scan.outputs.passed }}
  policy-passed:
    description: Whether the target was graded and, with policy-check, broke no rule.
    value: ${{ steps.scan.outputs.policy-passed }}

# Inputs reach the scripts as variables, and are never pasted into a command.
runs:
  using: composite
  steps:
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/packaging/github/install"'
      env:
        INPUT_VERSION: ${{ inputs.version }}
        SOURCE_URL: ${{ github.server_url }}/${{ github.action_repository }}
    - id: scan
      shell: bash
      run: python3 -I "$GITHUB_ACTION_PATH/packaging/github/scan.py"
      env:
        INPUT_TARGET: ${{ inputs.target }}
        INPUT_MODE: ${{ inputs.mode }}
        INPUT_SERVICE: ${{ inputs.service }}
        INPUT_VALUES: ${{ inputs.values }}
        INPUT_EXCLUDE: ${{ inputs.exclude }}
        INPUT_MIN_SCORE: ${{ inputs.min-score }}
        INPUT_POLICY_CHECK: ${{ inputs.policy-check }}
        INPUT_COMMENT: ${{ inputs.comment }}
        INPUT_BADGE: ${{ inputs.badge }}
        INPUT_UPLOAD_SARIF: ${{ inputs.upload-sarif }}
        INPUT_GITHUB_TOKEN: ${{ inputs.github-token }}
    - if: ${{ !cancelled() && steps.scan.outputs.sarif-path }}
      uses: github/codeql-action/upload-sarif@v4
      with:
        sarif_file: ${{ steps.scan.outputs.sarif-path }}
        category: ${{ steps.scan.outputs.key }}
    - if: ${{ !cancelled() && steps.scan.outputs.badge-path }}
      uses: actions/upload-artifact@v4
      with:
        name: ${{ steps.scan.outputs.key }}-badge
        path: ${{ steps.scan.outputs.badge-path }}
        overwrite: true
