"""Build the price table from genai-prices. Never imported by a hook."""
