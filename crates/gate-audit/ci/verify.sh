#!/bin/sh
# Verifies a commit in a CI checkout, which may be shallow and may lack the commit and the policy.
# The inputs of action.yml are passed as environment variables, so they are never evaluated as shell code.
set -eu

# Passes --depth only in a shallow clone, because it would make a full clone shallow.
fetch_objects() {
    if [ "$(git rev-parse --is-shallow-repository)" = true ]; then set -- --depth=1 "$@"; fi
    git fetch -q --no-tags --no-recurse-submodules "$@"
}

commit=${VERIFY_COMMIT:-HEAD}
git cat-file -e "$commit^{commit}" 2>/dev/null || fetch_objects -- origin "$commit"

set -- "--remote=${VERIFY_REMOTE:-origin}"
if [ -n "${VERIFY_POLICY:-}" ]; then
    # A merge queue names its target in full. The policy's ref is in full too, so that no tag can pose as it.
    branch=${VERIFY_POLICY#refs/heads/}
    fetch_objects -- origin "+refs/heads/$branch:refs/remotes/origin/$branch"
    set -- "$@" "--policy=refs/remotes/origin/$branch"
fi
[ -z "${VERIFY_POLICY_FILE:-}" ] || set -- "$@" "--policy-file=$VERIFY_POLICY_FILE"
[ -z "${VERIFY_SETUP:-}" ] || set -- "$@" "--setup=$VERIFY_SETUP"
[ -z "${VERIFY_PLAN:-}" ] || set -- "$@" "--plan=$VERIFY_PLAN"
[ "${VERIFY_ALLOW_WAIVERS:-}" != true ] || set -- "$@" --allow-waivers
[ "${VERIFY_ALLOW_UNREVIEWED:-}" != true ] || set -- "$@" --allow-unreviewed
[ "${VERIFY_ALLOW_NO_CHECKS:-}" != true ] || set -- "$@" --allow-no-checks

# The checks run the code under verification, which must not learn where later steps read their settings.
exec env -u GITHUB_STEP_SUMMARY -u GITHUB_OUTPUT -u GITHUB_ENV -u GITHUB_PATH \
    "${VERIFY_EXECUTABLE:-gatehouse}" verify "$@" -- "$commit"
