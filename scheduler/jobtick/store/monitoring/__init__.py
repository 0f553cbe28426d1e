"""What watchdogs and people are told: incidents, statistics and the audit."""
