"""What tickers do beside making runs, and which processes are alive."""
