#!/usr/bin/env bash
# Installs the Debian packages that the tests and linters need, or names them if that needs a password.
set -euo pipefail

# Each entry is PROGRAM, or PROGRAM:PACKAGE if the names differ.
requirements=(chromium gawk gpg gpg-agent ip:iproute2 jq make pgrep:procps python3:python3-venv rsync ruby
    setpriv:util-linux shellcheck ssh-keygen:openssh-client strace tmux z3)
missing=()
for requirement in "${requirements[@]}"; do
    command -v "${requirement%:*}" >/dev/null || missing+=("${requirement#*:}")
done
[ "${#missing[@]}" -gt 0 ] || exit 0

if ! command -v apt-get >/dev/null; then
    echo "$0: tests that need these Debian packages will be skipped or fail: ${missing[*]}" >&2
    exit 0
fi
apt=(env DEBIAN_FRONTEND=noninteractive apt-get -q)
if [ "$(id -u)" != 0 ]; then
    sudo -n true 2>/dev/null || { echo "$0: first run: sudo apt-get install ${missing[*]}" >&2; exit 1; }
    apt=(sudo "${apt[@]}")
fi
"${apt[@]}" update
"${apt[@]}" install -y --no-install-recommends "${missing[@]}"
