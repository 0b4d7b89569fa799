#!/usr/bin/env bash
# Installs gatehouse by each supported method, outside the checkout, and runs the demo and a loop with each.
# Usage: check-install.sh [release|dev] [METHOD...]. The methods are archive, source, wheel and cargo; the
# default is all of them. `source` always makes a release build, and `cargo` installs what is committed.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
profile=${1:-release}
methods=("${@:2}")
case $profile in
release) build_directory=$root/target/release default_methods=(archive source wheel cargo) ;;
dev) build_directory=$root/target/debug default_methods=(archive wheel cargo) ;;
*) echo "$0: the profile is release or dev" >&2 && exit 2 ;;
esac
[ "${#methods[@]}" -gt 0 ] || methods=("${default_methods[@]}")

temp_directory=$(mktemp -d)
trap 'rm -rf "$temp_directory"' EXIT
export CARGO_TARGET_DIR=$root/target
cd "$root"

install_gatehouse() {
    local method=$1 prefix=$2 archive
    case $method in
    source) ./install.sh --prefix "$prefix" ;;
    cargo)
        # Uses a separate --target-dir, because cargo would otherwise reuse the checkout's executables.
        cargo install --quiet --locked --git "file://$root" --rev "$(git rev-parse HEAD)" \
            --profile "$profile" --root "$prefix" --target-dir "$temp_directory/target" gatehouse
        ;;
    archive)
        cargo build --quiet --locked --profile "$profile" --package gatehouse
        archive=$(scripts/archive.sh "$build_directory" "$temp_directory/dist")
        # Runs the archive's own install.sh, as a user without a checkout does.
        tar -xzf "$archive" -C "$temp_directory/dist"
        "${archive%.tar.gz}/install.sh" --archive "$archive" --prefix "$prefix"
        ;;
    wheel)
        python3 -m venv "$prefix"
        "$prefix/bin/pip" wheel --quiet --wheel-dir "$temp_directory/wheels" \
            --config-settings "maturin.build-args=--profile $profile" .
        "$prefix/bin/pip" install --quiet --no-index "$temp_directory"/wheels/gatehouse-*.whl
        ;;
    *) echo "$0: unknown method $method" >&2 && exit 2 ;;
    esac
}

# Runs in an empty directory, with only the installed and the system executables on PATH.
run_smoke_test() {
    assert_stop_exit_code() {
        local exit_code=0
        echo '{"session_id": "builder"}' | gatehouse-stop-hook --host generic || exit_code=$?
        [ "$exit_code" = "$1" ] || { echo "the stop hook exited $exit_code, not $1" && exit 1; }
    }
    gatehouse demo
    git config --global user.name Builder && git config --global user.email builder@example.invalid
    git init -q project && cd project
    printf '[reviewer]\nkind = "none"\n[[check]]\nname = "work"\nrun = "test -f work"\n' >gatehouse.toml
    git add . && git commit -qm Begin
    gatehouse install
    gatehouse doctor
    gatehouse start --full --goal 'A file named work exists.'
    assert_stop_exit_code 16
    touch work && git add work && git commit -qm Work
    printf '%s\n' 'Objective: Make it.' 'Target ACs: AC-1' 'Blocking: none' 'Queued: none' \
        'Success: It exists.' >.gatehouse/round-0/contract.md
    printf '## %s\n%s\n\n' 'Work Done' 'Made it.' 'Files Changed' work Validation 'Saw it.' Remaining None. \
        'Lesson Delta' 'Action: none' >.gatehouse/round-0/summary.md
    assert_stop_exit_code 3
    echo 'Nothing to simplify.' >.gatehouse/finalize.md
    assert_stop_exit_code 0
    gatehouse status --json | grep "\"accepted_tree\": \"$(git rev-parse 'HEAD^{tree}')\""
}

for method in "${methods[@]}"; do
    prefix=$temp_directory/$method home=$temp_directory/$method-home
    install_gatehouse "$method" "$prefix" >/dev/null
    mkdir "$home"
    path=$prefix/bin:$(dirname "$(command -v git)"):/usr/bin:/bin
    (cd "$home" && env -i HOME="$home" PATH="$path" bash -euc "$(declare -f run_smoke_test); run_smoke_test") >"$temp_directory/log" 2>&1 ||
        { cat "$temp_directory/log" && echo "$method: failed" >&2 && exit 1; }
    echo "$method: installed; the demo and a loop completed"
done
