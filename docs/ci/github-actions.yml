# Save as .github/workflows/mpi-gate.yml.
#
# The runner has mpitrial and the MPI under test on its PATH. Make the baselines on it, three times:
#   mpitrial run ci --out run-1 && mpitrial baseline run-1 --out benchmarks/baselines/1
name: MPI gate

on:
  push:
    branches: [main]
  # A self-hosted runner executes the code of pull requests: keep it from those of strangers.
  pull_request:

permissions:
  contents: read

jobs:
  gate:
    # One runner on the machine, so that no other job disturbs the measurement.
    runs-on: [self-hosted, linux]
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4

      - name: Measure
        run: mpitrial run ci --out mpi-run --label "commit=$GITHUB_SHA"

      # The summary is written even if the gate fails. Exit 4, "could not decide", fails the job too.
      # For the margin, take what `mpitrial self-check ci` recommends against stored baselines on this runner.
      - name: Compare with the baselines
        run: mpitrial compare benchmarks/baselines mpi-run --margin 10% --format md >> "$GITHUB_STEP_SUMMARY"

      - name: Keep the run and its report
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: mpi-run
          path: mpi-run
