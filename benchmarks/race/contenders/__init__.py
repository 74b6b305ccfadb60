"""Each contender's fastest way through each workload; race.step.Step says what a module holds."""
