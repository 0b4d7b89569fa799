# shellcheck shell=sh
@PROGRAM@ || {
    gatehouse_code=$?
    case $gatehouse_code in 1[0-9] | 20 | 70) exit "$gatehouse_code" ;; esac
    # Any other exit code means a missing or crashed executable, which blocks only during a loop.
    gatehouse_failsafe=$(git rev-parse --git-path gatehouse/failsafe.sh)
    [ ! -f "$gatehouse_failsafe" ] || sh "$gatehouse_failsafe" commit || exit
}
