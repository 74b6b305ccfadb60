// The top of the page: what ran, the main figures, and what to do.

// Reasons not to take the figures at face value.
function notices() {
  const culprit = profile.accuracy?.first_non_finite;
  const fellBack = operators.filter((op) => op.fell_back).length;
  return [
    profile.warning && `Warning: ${profile.warning}.`,
    profile.random_weights?.notice,
    culprit && `The first NaN or infinity comes from #${culprit.position}, ${culprit.type} ${culprit.name}.`,
    fellBack > 0 && `For lack of a GPU kernel, ${counted(fellBack, "operator")} ran on the CPU.`,
  ].filter(Boolean);
}

// Each is [name, value, detail].
function mainFigures() {
  const { latency_ms: latency, memory_bytes: memory, forward_ms: forward, backward_ms: backward, schedule } = profile;
  const pass = (name, timing) => [name, milliseconds(timing.median), `${percent(timing.median / (forward.median + backward.median))} of the time`];
  return [
    ["median", milliseconds(latency.median), `p99 ${milliseconds(latency.p99)}`],
    forward && pass("forward", forward),
    backward && pass("backward", backward),
    schedule && ["critical path", milliseconds(schedule.critical_path_ms), `on ${counted(schedule.workers, "worker")}`],
    ["items/s", figure(profile.items_per_second), `at a batch of ${profile.batch}`],
    ["weights and inputs", mebibytes(memory.weights), memory.process_peak > 0 && `process ${mebibytes(memory.process_peak)}`],
    ["activations", mebibytes(memory.activations), `scratch ${mebibytes(memory.scratch)}`],
    profile.first_run_ms != null && ["first run", milliseconds(profile.first_run_ms), profile.load_ms != null && `loading ${milliseconds(profile.load_ms)}`],
  ].filter(Boolean);
}

// The first sentence says what to do, and the rest why.
function adviceCard({ text: sentences, gain_ms: gain, operators: positions }) {
  const [action, ...reasons] = sentences.split(/(?<=\.) /);
  const share = gain / profile.latency_ms.median;
  return html(
    "li",
    {},
    html("h3", {}, breakable(action)),
    html("p", {}, reasons.join(" ")),
    html(
      "footer",
      {},
      gain != null && html("span", {}, html("b", {}, `Up to ${milliseconds(gain)} to win`), share <= 1 && `, ${percent(share)} of a run`),
      positions.length > 0 && html("button", { click: () => listOperators(positions) }, "Show"),
    ),
  );
}

function showSummary() {
  const { net, gpus, cpu, simd, threads, precision, keep_float32: kept, free_dimensions: dimensions } = profile;
  const machine = [...gpus, cpu, simd, counted(threads, "thread"), precision, kept && `float32 for ${kept.join(", ")}`, profile.build];
  const tile = ([name, value, detail]) =>
    html("div", {}, html("dt", {}, name), html("dd", {}, value), detail && html("dd", { class: "detail" }, detail));
  document.title = `${net || "net"}: doppio profile`;
  fill(document.getElementById("summary"), {}, [
    html("h1", {}, net || "net"),
    html("p", {}, machine.filter(Boolean).join(" · ")),
    dimensions && html("p", {}, dimensions.map(({ name, size }) => `${name} = ${size}`).join(" · ")),
    notices().map((notice) => html("p", { class: "warning" }, notice)),
    html("dl", {}, mainFigures().map(tile)),
  ]);
  if (profile.advice.length === 0) return;
  const note = profile.why_no_roofline && `There is no roofline, since ${profile.why_no_roofline}. So the time to win is not known.`;
  panel("advice", "What to do first", note, html("ol", {}, profile.advice.map(adviceCard)), "wide");
}
