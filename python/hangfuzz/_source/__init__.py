"""Reading and instrumenting the job's source."""
