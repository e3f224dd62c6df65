"""What plugins cost by being installed, and where to find others."""
