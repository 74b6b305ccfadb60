"""Each contender's fastest way through each workload. race.timing.Runner describes the modules."""
