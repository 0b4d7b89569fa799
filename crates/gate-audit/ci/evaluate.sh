#!/bin/sh
# Evaluates a commit in a CI checkout, which may be shallow and may lack the commit and its base, and appends
# the report to the job summary.
# The inputs of action.yml are passed as environment variables, so they are never evaluated as shell code.
set -eu

# Fetches the revision $1 from origin with its whole history, which the merge base needs, and prints its id.
fetch_revision() {
    set -- -- origin "$1"
    if [ "$(git rev-parse --is-shallow-repository)" = true ]; then set -- --unshallow "$@"; fi
    git fetch -q --no-tags --no-recurse-submodules "$@" && git rev-parse FETCH_HEAD
}

# Prints the id of $1, which is a commit id or a branch of origin. A tag of the same name is never used.
resolve_trusted_revision() {
    if printf '%s\n' "$1" | grep -Eqx '[0-9a-f]{40}|[0-9a-f]{64}'; then
        fetch_revision "$1"
    else
        fetch_revision "refs/heads/${1#refs/heads/}"
    fi
}

base=$(resolve_trusted_revision "${EVALUATE_BASE:?the input base is empty}")
commit=${EVALUATE_COMMIT:-HEAD}
git cat-file -e "$commit^{commit}" 2>/dev/null || commit=$(fetch_revision "$commit")

has_config() {
    git cat-file -e "$1:gatehouse.toml" 2>/dev/null
}

policy=$base
set -- "--base=$base"
if [ "${EVALUATE_POLICY:-$EVALUATE_BASE}" != "$EVALUATE_BASE" ]; then
    policy=$(resolve_trusted_revision "$EVALUATE_POLICY")
    # A project with no config has its checks detected.
    if has_config "$policy"; then set -- "$@" "--policy=$policy"; fi
fi
[ -z "${EVALUATE_POLICY_FILE:-}" ] || set -- "$@" "--policy-file=$EVALUATE_POLICY_FILE"
[ -z "${EVALUATE_SETUP:-}" ] || set -- "$@" "--setup=$EVALUATE_SETUP"
[ -z "${EVALUATE_PLAN:-}" ] || set -- "$@" "--plan=$EVALUATE_PLAN"
[ "${EVALUATE_REVIEW:-}" != true ] || set -- "$@" --review
[ "${EVALUATE_REQUIRE_NEW_TEST:-}" != true ] || set -- "$@" --require-new-test

# Each of these inputs has one glob per line.
set -f
IFS='
'
for glob in ${EVALUATE_ALLOW_TEST_CHANGES:-}; do set -- "$@" "--allow-test-changes=$glob"; done
for glob in ${EVALUATE_ALLOW_FAILING:-}; do set -- "$@" "--allow-failing=$glob"; done
for glob in ${EVALUATE_REQUIRE_PASS:-}; do set -- "$@" "--require-pass=$glob"; done

# The checks run the code under evaluation, which must not learn where the summary and the outputs are written.
run_evaluation() {
    env -u GITHUB_STEP_SUMMARY -u GITHUB_OUTPUT -u GITHUB_ENV -u GITHUB_PATH \
        "${EVALUATE_EXECUTABLE:-gatehouse}" evaluate --format=markdown "$@" -- "$commit"
}

status=0
report=$(run_evaluation "$@") || status=$?
# The change that adopts gatehouse has the only config, which serves if no check was detected at the base.
if [ "$status" = 2 ] && ! has_config "$base" && ! has_config "$policy" && has_config "$commit"; then
    status=0
    report=$(run_evaluation "$@" "--policy=$commit") || status=$?
    report="$report

The base has no gatehouse.toml yet, so the change's own was used. Review that file."
fi
printf '%s\n' "$report" | tee -a "${GITHUB_STEP_SUMMARY:-/dev/null}"
echo "exit-code=$status" >>"${GITHUB_OUTPUT:-/dev/null}"
[ "$status" = 4 ] && [ "${EVALUATE_ALLOW_UNRELEASED:-}" = true ] || exit "$status"
