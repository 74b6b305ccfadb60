// Reads the profile, and shows the sections that it has the data for.
const profile = JSON.parse(document.getElementById("profile").textContent);
const operators = profile.operators;
operators.forEach((op, position) => [op, ...(op.nested ?? [])].forEach((each) => (each.position = position)));
addScopes(operators);
const totalMs = timeOf(operators);
addEventListener("resize", drawCharts);

showSummary();
if (profile.precision_comparison) showPrecisionComparison(profile.precision_comparison);
if (profile.comparison) showComparison(profile.comparison);
if (profile.sweep) showSweep(profile.sweep, profile.sweep_summary);
if (operators.length > 0) {
  showTimeByType();
  showSlowestOperators();
  profile.limits.forEach(showRoofline);
  if (operators[0].live_bytes != null) showMemory();
  showBlocks();
  showGraph();
  if (profile.gpus.length > 0) showDevices();
}
if (profile.samples_ms.length > 0) showLatency();
if (profile.accuracy) showAccuracy(profile.accuracy);
if (profile.ranks) showRanks(profile.ranks);
if (operators.length > 0) showOperators();
