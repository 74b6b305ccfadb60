"""Times doppio beside its peers. scripts/race runs it, and docs/performance.md has the rules."""
