"""From the options and the data to a run's configuration."""
