// The sections that only some profiles have.

function showAccuracy({ outputs, random, first_non_finite: culprit }) {
  const error = (value) => value.toPrecision(2);
  const columns = [
    text("output", (row) => row.name),
    number("largest error", (row) => row.max_error ?? Infinity, error),
    number("relative L2 error", (row) => row.relative_l2_error ?? Infinity, error),
  ];
  const notes = [
    "Against the net as written, on the CPU.",
    random && "The two runs draw different random numbers.",
    !culprit && "No operator makes a NaN or an infinity.",
  ];
  panel("accuracy", "Accuracy", notes.filter(Boolean).join(" "), sortableTable(columns, outputs));
}

function showRanks(ranks) {
  const parts = [["series-0", "computation"], ["series-2", "communication"], ["series-3", "waiting"]];
  const row = (rank, i) => ({
    title: `rank ${i}`,
    detail: `${mebibytes(rank.bytes)}, and ${milliseconds(rank.hidden_ms)} of communication beside the computation`,
    value: `${parts.map(([, name]) => figure(rank[`${name}_ms`])).join(" + ")} ms`,
    bars: [parts.map(([kind, name]) => ({ kind, size: rank[`${name}_ms`] }))],
  });
  panel("ranks", "Ranks", "The mean run of each.", [legend(parts), barChart(ranks.map(row))]);
}

function showDevices() {
  const row = (title, detail, ms, bar) => ({ title, detail, value: milliseconds(ms), bars: [bar] });
  const rows = groupBy(operators, (op) => op.device).map((ops) => row(ops[0].device, counted(ops.length, "operator"), timeOf(ops), timeBar(ops)));
  const copies = sum(operators.map((op) => op.copy_ms?.median ?? 0));
  if (copies > 0) rows.push(row("copies", "between devices", copies, [{ kind: "muted", size: copies }]));
  panel("devices", "Time by device", null, [timeLegend(), barChart(rows)]);
}
