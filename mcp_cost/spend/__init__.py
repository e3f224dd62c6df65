"""Spend as it is asked about and shown: what `report`, `why`, the overview and a team share."""
