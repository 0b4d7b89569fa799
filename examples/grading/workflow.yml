# A GitHub Actions workflow that spreads `patches/*.patch` over four machines.
name: grade
on: workflow_dispatch
permissions:
  contents: read
jobs:
  grade:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [0, 1, 2, 3]
    steps:
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      - run: cargo install --locked --git "$GATEHOUSE_URL" gatehouse
        env:
          GATEHOUSE_URL: ${{ vars.GATEHOUSE_URL }}
      - run: >-
          python3 grade.py --base HEAD
          --shard-index ${{ strategy.job-index }} --shard-count ${{ strategy.job-total }}
          patches/*.patch >"$RUNNER_TEMP/grades.jsonl"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: grades-${{ matrix.shard }}
          path: ${{ runner.temp }}/grades.jsonl
