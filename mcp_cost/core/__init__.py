"""The rules: facts in, verdict out. No files and no clock."""
