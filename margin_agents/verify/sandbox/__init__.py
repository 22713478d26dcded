"""Run a job with no network, few files, and limits on time and memory."""
