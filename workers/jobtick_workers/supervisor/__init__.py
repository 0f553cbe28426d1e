"""The process that forks the children and stands outside them: it keeps their leases, timeouts and locks."""
