# shellcheck shell=sh
# Source this before a command. Each minitest process that the command starts then writes a report to the
# directory $GATEHOUSE_JUNIT.
mkdir -p "$GATEHOUSE_JUNIT"
export RUBYLIB="$GATEHOUSE_REPORTERS${RUBYLIB:+:$RUBYLIB}" RUBYOPT="-rminitest_junit ${RUBYOPT-}"
