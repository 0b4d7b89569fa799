#!/bin/sh
# Installs gatehouse without root, then wires and checks a repository, or shows the demo.
set -eu

print_usage() {
    cat <<'USAGE'
Usage: install.sh [OPTIONS] [REPOSITORY]

Installs the five executables in PREFIX/bin. With a repository, wires it and runs
`gatehouse doctor` there; without one, runs `gatehouse demo`.

  --prefix DIR      Default: $PREFIX, or ~/.local
  --host HOST       claude (the default), codex, copilot, gemini, pi or generic; may be repeated
  --archive FILE    Install from a release archive instead of building. FILE.sha256 must be beside it
USAGE
}

exit_with_error() {
    printf 'install.sh: %s\n' "$1" >&2
    exit 1
}

# `gatehouse` is installed last, so that it is never newer than the hook executables.
programs='gatehouse-pre-tool-use gatehouse-stop-hook gatehouse-session-hook gatehouse-pre-commit gatehouse'
prefix=${PREFIX:-} archive='' repository='' hosts=''

while [ $# -gt 0 ]; do
    option=$1
    shift
    case $option in
    -h | --help) print_usage && exit ;;
    --prefix=* | --host=* | --archive=*) value=${option#*=} option=${option%%=*} ;;
    --prefix | --host | --archive) value=${1:-} && shift $(($# > 0)) ;;
    -*) exit_with_error "unknown option $option; see --help" ;;
    *) value=$option option=REPOSITORY ;;
    esac
    [ -n "$value" ] || exit_with_error "$option needs a value"
    case $option:$value in
    --prefix:*) prefix=$value ;;
    --archive:*) archive=$value ;;
    --host:claude | --host:codex | --host:copilot | --host:gemini | --host:pi | --host:generic)
        hosts="$hosts --host=$value" ;;
    --host:*) exit_with_error "unknown host $value: use claude, codex, copilot, gemini, pi or generic" ;;
    *) [ -z "$repository" ] || exit_with_error "give one repository" && repository=$value ;;
    esac
done

command -v git >/dev/null || exit_with_error "git is not on PATH"
if [ -n "$repository" ]; then
    git -C "$repository" rev-parse --show-toplevel >/dev/null || exit_with_error "$repository is not a git worktree"
elif [ -n "$hosts" ]; then
    exit_with_error "--host needs a repository to wire"
fi

prefix=${prefix:-$HOME/.local}
mkdir -p -- "$prefix/bin"
prefix=$(CDPATH='' cd -- "$prefix" && pwd)
# Stages on the target file system, so that each executable is replaced by an atomic rename.
staging_directory=$(mktemp -d "$prefix/bin/.gatehouse-install.XXXXXX")
trap 'rm -rf "$staging_directory"' EXIT
trap 'exit 1' HUP INT TERM

unpack_archive() {
    [ -f "$archive" ] || exit_with_error "$archive does not exist"
    [ -f "$archive.sha256" ] || exit_with_error "$archive.sha256 is missing; download it beside the archive"
    expected_checksum=$(awk '{ print tolower($1); exit }' <"$archive.sha256" | tr -cd 0-9a-f)
    actual_checksum=$(if command -v sha256sum >/dev/null; then sha256sum; else shasum -a 256; fi <"$archive")
    [ "${actual_checksum%% *}" = "$expected_checksum" ] || exit_with_error "$archive does not match its checksum; nothing was installed"
    tar -xzf - -C "$staging_directory" --strip-components 1 <"$archive"
}

build_executables() {
    command -v cargo >/dev/null || exit_with_error "cargo is not on PATH; install Rust, or use --archive"
    echo 'Building from source. This takes several minutes, and the last step is the longest.' >&2
    # Reads the output path from cargo's JSON messages, because its config can change the target directory.
    (
        CDPATH='' cd -- "$(dirname -- "$0")"
        cargo build --release --locked --package gatehouse --message-format json-render-diagnostics
    ) >"$staging_directory/build.json"
    build_directory=$(sed -n 's|.*"executable":"\([^"]*\)/gatehouse".*|\1|p' "$staging_directory/build.json")
    mkdir "$staging_directory/bin"
    for program in $programs; do cp "$build_directory/$program" "$staging_directory/bin/"; done
}

if [ -n "$archive" ]; then unpack_archive; else build_executables; fi

for program in $programs; do
    [ -x "$staging_directory/bin/$program" ] || exit_with_error "$program is missing; nothing was installed"
done
version=$("$staging_directory/bin/gatehouse" --version) || exit_with_error "these executables do not run here; nothing was installed"
# `mv` is atomic: a running hook keeps the old inode, and a new one never sees a partial file.
for program in $programs; do mv -f "$staging_directory/bin/$program" "$prefix/bin/$program"; done

gatehouse=$prefix/bin/gatehouse
install_completions() {
    mkdir -p "$prefix/share/${2%/*}"
    "$gatehouse" completions "$1" >"$prefix/share/$2"
}
install_completions bash bash-completion/completions/gatehouse
install_completions zsh zsh/site-functions/_gatehouse
install_completions fish fish/vendor_completions.d/gatehouse.fish
"$gatehouse" man --out "$prefix/share/man/man1"
printf 'Installed %s in %s\n\n' "$version" "$prefix/bin"

exit_code=0
if [ -n "$repository" ]; then
    CDPATH='' cd -- "$repository"
    # shellcheck disable=SC2086 # $hosts contains only validated, space-separated flags.
    "$gatehouse" install $hosts
    echo
    "$gatehouse" doctor || exit_code=$?
else
    "$gatehouse" demo || exit_code=$?
fi

case :$PATH: in
*:"$prefix/bin":*) ;;
*) printf '\nAdd %s to your PATH: you and your agent run gatehouse by name.\n' "$prefix/bin" ;;
esac
exit "$exit_code"
