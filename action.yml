name: gatehouse
description: Verifies that a gatehouse record accepts a commit, or evaluates any change with its base's tests and policy
branding:
  icon: shield
  color: gray-dark

inputs:
  mode:
    description: "`verify` requires a record that accepts the commit. `evaluate` judges the change, and needs no record"
    default: verify
  commit:
    description: The commit to judge. On a pull request this is its head; in a merge queue, the queued commit
    default: ${{ github.event.pull_request.head.sha || github.sha }}
  policy:
    description: The branch of origin whose gatehouse.toml is trusted. Empty takes the commit's own, or in `evaluate` the base's
    default: ${{ github.base_ref || github.event.merge_group.base_ref || github.event.repository.default_branch }}
  policy-file:
    description: A config file that applies on top of the policy's. Keep it outside the checkout, as in `runner.temp`
  remote:
    description: The name or URL of the remote that holds the records
    default: origin
  setup:
    description: A shell command to run in the clean checkout before the checks, such as `npm ci`
  plan:
    description: A plan with `Check:` lines that the commit does not hold
  allow-waivers:
    description: Accept a loop with waivers, or one started with --allow-failing
    default: "false"
  allow-unreviewed:
    description: Accept a loop that had no reviewer
    default: "false"
  allow-no-checks:
    description: Accept a loop that had no gating check
    default: "false"
  base:
    description: For `evaluate`, the branch of origin or the commit id that the change is based on
    default: ${{ github.base_ref || github.event.merge_group.base_sha || (github.ref_name == github.event.repository.default_branch && github.event.before) || github.event.repository.default_branch }}
  review:
    description: For `evaluate`, ask the policy's reviewer, which must be installed and logged in
    default: "false"
  require-new-test:
    description: For `evaluate`, refuse a change to source unless a test fails without it
    default: "false"
  allow-test-changes:
    description: For `evaluate`, globs of the cases or test files that need not pass in their original form, one per line
  allow-failing:
    description: For `evaluate`, globs of the cases that may go on failing, one per line
  require-pass:
    description: For `evaluate`, globs of the cases that must exist and pass, one per line
  allow-unreleased:
    description: For `evaluate`, pass if the only objection is tests that await release. The job summary names them
    default: "false"
  executable:
    description: An installed gatehouse. Without one, the action builds its own, which needs rustup

outputs:
  exit-code:
    description: The exit code of `gatehouse evaluate`
    value: ${{ steps.evaluate.outputs.exit-code }}

runs:
  using: composite
  steps:
    - name: Reject an unknown mode
      if: inputs.mode != 'verify' && inputs.mode != 'evaluate'
      shell: bash
      run: echo 'The input `mode` must be `verify` or `evaluate`.' >&2 && exit 2
    - name: Refuse to run a pull request's code with the base repository's secrets
      if: github.event_name == 'pull_request_target'
      shell: bash
      run: echo 'This action runs the code of the pull request. Use `pull_request`, not `pull_request_target`.' >&2 && exit 2
    - name: Build gatehouse
      if: inputs.executable == ''
      shell: bash
      # From the action's folder, so that no cargo setting of the project under test reaches the build.
      working-directory: ${{ github.action_path }}
      # The project under test may have chosen a Rust that is too old.
      run: rustup run --install 1.95 cargo install --locked --path crates/gatehouse --bin gatehouse --root "$RUNNER_TEMP/gatehouse"
    - name: Verify
      if: inputs.mode == 'verify'
      shell: bash
      env:
        VERIFY_EXECUTABLE: ${{ inputs.executable || format('{0}/gatehouse/bin/gatehouse', runner.temp) }}
        VERIFY_COMMIT: ${{ inputs.commit }}
        VERIFY_POLICY: ${{ inputs.policy }}
        VERIFY_POLICY_FILE: ${{ inputs.policy-file }}
        VERIFY_REMOTE: ${{ inputs.remote }}
        VERIFY_SETUP: ${{ inputs.setup }}
        VERIFY_PLAN: ${{ inputs.plan }}
        VERIFY_ALLOW_WAIVERS: ${{ inputs.allow-waivers }}
        VERIFY_ALLOW_UNREVIEWED: ${{ inputs.allow-unreviewed }}
        VERIFY_ALLOW_NO_CHECKS: ${{ inputs.allow-no-checks }}
      run: sh "$GITHUB_ACTION_PATH/crates/gate-audit/ci/verify.sh"
    - name: Evaluate
      id: evaluate
      if: inputs.mode == 'evaluate'
      shell: bash
      env:
        EVALUATE_EXECUTABLE: ${{ inputs.executable || format('{0}/gatehouse/bin/gatehouse', runner.temp) }}
        EVALUATE_COMMIT: ${{ inputs.commit }}
        EVALUATE_BASE: ${{ inputs.base }}
        EVALUATE_POLICY: ${{ inputs.policy }}
        EVALUATE_POLICY_FILE: ${{ inputs.policy-file }}
        EVALUATE_SETUP: ${{ inputs.setup }}
        EVALUATE_PLAN: ${{ inputs.plan }}
        EVALUATE_REVIEW: ${{ inputs.review }}
        EVALUATE_REQUIRE_NEW_TEST: ${{ inputs.require-new-test }}
        EVALUATE_ALLOW_TEST_CHANGES: ${{ inputs.allow-test-changes }}
        EVALUATE_ALLOW_FAILING: ${{ inputs.allow-failing }}
        EVALUATE_REQUIRE_PASS: ${{ inputs.require-pass }}
        EVALUATE_ALLOW_UNRELEASED: ${{ inputs.allow-unreleased }}
      run: sh "$GITHUB_ACTION_PATH/crates/gate-audit/ci/evaluate.sh"
