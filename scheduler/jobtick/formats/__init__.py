"""The files that jobtick reads and writes: jobs.toml and files of variables."""
