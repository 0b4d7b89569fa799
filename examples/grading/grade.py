#!/usr/bin/env python3
"""Grades patches in parallel with `gatehouse evaluate`, and prints one JSON line for each.

Run it in the repository; the worktree, index and refs do not change. The exit code is 0 if every patch
was graded, whatever its result, and 1 if any could not be.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue
from typing import TypedDict

RESULTS_BY_EXIT_CODE = {0: "accepted", 4: "needs_release", 19: "rejected", 20: "rejected"}


class Grade(TypedDict):
    patch: str
    result: str
    """A value of RESULTS_BY_EXIT_CODE, `does_not_apply` or `error`."""
    details: object
    """The report of `gatehouse evaluate --json`, or an error message."""


def run_git(*arguments: str, **variables: str) -> str:
    environment = {**os.environ, **variables}
    process = subprocess.run(["git", *arguments], env=environment, capture_output=True, errors="replace", check=True)
    return process.stdout.strip()


def commit_patch(patch: Path, base: str) -> str:
    """Returns the id of a new commit that applies `patch` to `base`, using a temporary index."""
    root = run_git("rev-parse", "--show-toplevel")
    with tempfile.TemporaryDirectory() as directory:
        index = f"{directory}/index"
        run_git("read-tree", base, GIT_INDEX_FILE=index)
        run_git("-C", root, "apply", "--cached", str(patch.resolve()), GIT_INDEX_FILE=index)
        tree = run_git("write-tree", GIT_INDEX_FILE=index)
    identity = ["-c", "user.name=grader", "-c", "user.email=grader@example.invalid"]
    return run_git(*identity, "commit-tree", "--no-gpg-sign", tree, "-p", base, "-m", "Apply a patch")


def grade_patch(patch: Path, base: str, state_directory: Path) -> Grade:
    try:
        commit = commit_patch(patch, base)
    except subprocess.CalledProcessError as error:
        result = "does_not_apply" if "apply" in error.cmd and patch.is_file() else "error"
        return Grade(patch=str(patch), result=result, details=error.stderr)
    command = ["gatehouse", "evaluate", "--json", "--base", base, commit]
    environment = {**os.environ, "XDG_STATE_HOME": str(state_directory)}
    process = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    result = RESULTS_BY_EXIT_CODE.get(process.returncode, "error")
    details = process.stderr if result == "error" else json.loads(process.stdout)
    return Grade(patch=str(patch), result=result, details=details)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--base", required=True, help="the revision to which every patch applies")
    parser.add_argument("--jobs", type=int, default=os.cpu_count() or 1, help="the number of workers")
    parser.add_argument("--shard-index", type=int, default=0, help="this machine's index, from 0")
    parser.add_argument("--shard-count", type=int, default=1, help="the number of machines")
    parser.add_argument("patches", type=Path, nargs="+")
    options = parser.parse_args()
    if options.jobs < 1 or not 0 <= options.shard_index < options.shard_count:
        parser.error("--jobs must be at least 1, and --shard-index must be from 0 to --shard-count minus 1")
    try:
        base = run_git("rev-parse", "--verify", "--end-of-options", f"{options.base}^{{commit}}")
    except subprocess.CalledProcessError as error:
        parser.error(f"--base {options.base}: {error.stderr.strip()}")

    # A state directory has one checkout per worktree, so each worker needs its own. It is not under /tmp,
    # where the checks of one patch could write to the checkout of another.
    state_home = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
    idle_directories: SimpleQueue[Path] = SimpleQueue()
    for index in range(options.jobs):
        idle_directories.put(state_home / "gatehouse-grading" / str(index))

    def grade_in_idle_directory(patch: Path) -> Grade:
        state_directory = idle_directories.get()
        try:
            return grade_patch(patch, base, state_directory)
        finally:
            idle_directories.put(state_directory)

    shard = sorted(set(options.patches))[options.shard_index :: options.shard_count]
    error_count = 0
    with ThreadPoolExecutor(options.jobs) as executor:
        for grade in executor.map(grade_in_idle_directory, shard):
            print(json.dumps(grade), flush=True)
            error_count += grade["result"] == "error"
    return 1 if error_count else 0


if __name__ == "__main__":
    sys.exit(main())
