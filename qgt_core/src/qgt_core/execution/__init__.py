"""Running a job: choosing a backend, checking the job against it, and scheduling the work."""
