"""A small to-do service whose background work runs on jobtick."""
