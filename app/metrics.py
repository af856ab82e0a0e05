"""What this process reports to Prometheus."""

from functools import cache

from prometheus_client import Histogram

_SECONDS = (0.001, 0.005, 0.025, 0.1, 0.5, 2, 10, 60, 600)

REQUEST_SECONDS = Histogram(
    "skewfit_request_seconds", "Time to answer a request.", ["method", "route", "status"], buckets=_SECONDS
)
JOB_SECONDS = Histogram("skewfit_job_seconds", "Time that this node spent on a job.", ["lane"], buckets=_SECONDS)

request_seconds = cache(REQUEST_SECONDS.labels)
