#!/bin/sh
# Usage: failsafe.sh tool|stop|commit. Runs if a gatehouse executable is missing or has crashed.
# This file exists in the git directory only while a loop is active, so it blocks nothing otherwise.

fault='A gatehouse loop is active, but its hook is missing or has crashed.'
remedy='Reinstall gatehouse, then run gatehouse install and gatehouse doctor in a terminal.'
remedy="$remedy To work unguarded instead, delete gatehouse/failsafe.sh in the git directory."

if [ "$1" = stop ]; then
    count_file="${0%/*}/failsafe.count"
    block_count=
    [ ! -f "$count_file" ] || read -r block_count <"$count_file"
    case $block_count in [0-9]) ;; *) block_count=0 ;; esac
    # Allow the stop after 5 blocks, or if $count_file is not writable: some hosts retry without a limit.
    if [ "$block_count" -ge 5 ] || ! echo "$((block_count + 1))" >"$count_file"; then
        printf '{"systemMessage":"%s The work is not accepted. %s"}\n' "$fault" "$remedy"
        exit 0
    fi
fi

if [ "$1" = commit ]; then
    echo "$fault $remedy" >&2
    exit 70
fi

# Every host accepts this block: exit code 2, the reason on stderr and the JSON decision on stdout.
reason="$fault You cannot repair this. Stop, and pass this on to the user: $remedy"
# Copilot CLI reads the reason for a denied tool call from keys of its own.
denial=
[ -z "${COPILOT_PROJECT_DIR-}" ] || denial=",\"permissionDecision\":\"deny\",\"permissionDecisionReason\":\"$reason\""
printf '{"decision":"block","reason":"%s"%s}\n' "$reason" "$denial"
echo "$reason" >&2
exit 2
