"""What carries out a trial."""
