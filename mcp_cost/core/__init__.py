"""The rules. Facts in, decision out: no files, no clock, no app and no provider."""
