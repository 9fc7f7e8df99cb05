# Add to .gitlab-ci.yml.
#
# The runner has mpitrial and the MPI under test on its PATH. Make the baselines on it, three times:
#   mpitrial run ci --out run-1 && mpitrial baseline run-1 --out benchmarks/baselines/1
mpi-gate:
  tags: [benchmark]
  # One such job at a time, so that none disturbs another's measurement.
  resource_group: mpi-benchmark
  timeout: 30m
  script:
    - mpitrial run ci --out mpi-run --label "commit=$CI_COMMIT_SHA"
    # The outcome goes to the job's log, and each point to the merge request's test report.
    # For the margin, take what `mpitrial self-check ci` recommends against stored baselines on this runner.
    - mpitrial compare benchmarks/baselines mpi-run --margin 10% --format junit > mpi-gate.xml
  # "Could not decide" shows as a warning. Remove this to make it fail the pipeline.
  allow_failure:
    exit_codes: [4]
  artifacts:
    when: always
    paths: [mpi-run]
    reports:
      junit: mpi-gate.xml
