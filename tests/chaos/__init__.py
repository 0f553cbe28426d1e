"""The soak: real tickers and workers under random faults, checked against a ledger kept outside Redis."""
