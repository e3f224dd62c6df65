"""One folder for each feature. Each names what it adds in its FEATURE; see manifest.py."""
