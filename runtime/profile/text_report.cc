#include <fmt/ranges.h>

#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "doppio/base/text.h"
#include "doppio/runtime/profile/advice.h"
#include "doppio/runtime/profile/report.h"
#include "doppio/runtime/profile/step_names.h"
#include "doppio/runtime/profile/text_table.h"

namespace doppio {
namespace {

using internal::MillisecondsText;
using internal::ShapesText;
using internal::ShortenedType;
using internal::TextTable;
constexpr auto kLeft = TextTable::Align::kLeft;

struct Work {
  int count = 0;
  double ms = 0;
  double flops = 0;
  double bytes = 0;

  void Add(const Work& other) {
    count += other.count;
    ms += other.ms;
    flops += other.flops;
    bytes += other.bytes;
  }
};

Work WorkOf(const OperatorProfile& op) { return {1, op.time.median, op.flops, op.bytes}; }

constexpr const char* kCopies = "(copies)";

Work CopiesOf(const OperatorProfile& op) { return {1, op.copy_time->median}; }

std::string BillionsPerSecond(double amount, double ms) {
  return amount > 0 && ms > 0 ? fmt::format("{:.1f}", amount / ms / 1e6) : "-";
}

// The cells under "ms", "share", "GFLOP/s" and "GB/s".
void AppendRates(const Work& work, double total_ms, std::vector<std::string>& row) {
  row.push_back(fmt::format("{:.4f}", work.ms));
  row.push_back(fmt::format("{:.1f}%", total_ms > 0 ? 100 * work.ms / total_ms : 0));
  row.push_back(BillionsPerSecond(work.flops, work.ms));
  row.push_back(BillionsPerSecond(work.bytes, work.ms));
}

std::string TimingLine(std::string_view title, const Timing& timing) {
  return fmt::format("{:<9} median {} ms   quartiles {} to {}   p90 {}   p99 {}   ({} run{})\n",
                     title, MillisecondsText(timing.median), MillisecondsText(timing.p25),
                     MillisecondsText(timing.p75), MillisecondsText(timing.p90),
                     MillisecondsText(timing.p99), timing.runs, timing.runs == 1 ? "" : "s");
}

std::string WarningLine(const Profile& profile) {
  return profile.warning.empty()
             ? ""
             : fmt::format("warning   {}\n", internal::Printable(profile.warning));
}

// The positions of the `count` operators that score highest, best first.
std::vector<size_t> TopOperators(const Profile& profile, size_t count, const auto& score) {
  std::vector<size_t> order(profile.operators.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return -score(profile.operators[i]); });
  order.resize(std::min(count, order.size()));
  return order;
}

std::string LimitText(const OperatorProfile& op) {
  const std::optional<Roofline>& r = op.roofline;
  return r ? fmt::format("{:.0f}% {:<4}{}", 100 * r->share, r->limit, r->reason.empty() ? "" : "*")
           : "-";
}

// "f32", "bf16", "int8": the table has little room.
std::string ShortName(DType dtype) {
  std::string name(ToString(dtype));
  const size_t at = name.find("float");
  return at == name.npos ? name : name.replace(at, std::size("float") - 1, "f");
}

std::string PrecisionLine(const Profile& profile) {
  if (profile.precision == "float32" && profile.keep_float32.empty()) return "";
  std::string line = "precision " + profile.precision;
  if (!profile.keep_float32.empty())
    line += ", with float32 for " + internal::Join(profile.keep_float32, ", ");
  return internal::Shortened(internal::Printable(line), internal::kLineWidth) + "\n";
}

std::string LargestGainsTable(const Profile& profile) {
  if (profile.limits.empty()) return "";
  const auto gain = [](const OperatorProfile& op) {
    return op.roofline ? op.roofline->gain_ms : 0;
  };
  TextTable table({{"to win"},
                   {"of ms"},
                   {"limit"},
                   {"#"},
                   {"type", kLeft, 32, 22, ShortenedType},
                   {"name", kLeft, 40, 10},
                   {"shapes", kLeft, 60, 24}});
  for (const size_t i : TopOperators(profile, 5, gain)) {
    const OperatorProfile& op = profile.operators[i];
    table.AddRow(
        {MillisecondsText(gain(op)), MillisecondsText(op.time.median), LimitText(op),
         std::to_string(i), op.type, op.name,
         ShapesText({op.inputs.begin(), op.inputs.begin() + (op.inputs.empty() ? 0 : 1)}, 1) +
             (op.inputs.empty() ? "-> " : " -> ") + ShapesText(op.outputs, 1)});
  }
  return "\nMost worth working on:\n" + table.ToString();
}

std::string SupportTable(const Profile& profile, const std::vector<size_t>& positions) {
  TextTable table(
      {{"#"}, {"type", kLeft, 60, 18, ShortenedType}, {"name", kLeft, 32, 8}, {"mean support"}});
  bool any = false;
  for (const size_t i : positions) {
    const OperatorProfile& op = profile.operators[i];
    if (!op.mean_support) continue;
    table.AddRow({std::to_string(i), op.type, op.name, fmt::format("{:.1f}", *op.mean_support)});
    any = true;
  }
  return any ? "\nKeys that get a weight, for each query:\n" + table.ToString() : "";
}

// The steps that hold several named operators or ONNX nodes.
std::string NodesTable(const Profile& profile, size_t count) {
  constexpr size_t kNamesWidth = internal::kLineWidth - 8;
  const auto is_fused = [](const OperatorProfile& op) { return op.nodes.size() > 1; };
  const size_t fused = std::ranges::count_if(profile.operators, is_fused);
  if (fused == 0) return "";
  std::vector<size_t> shown =
      TopOperators(profile, std::min(count, fused),
                   [&](const OperatorProfile& op) { return is_fused(op) ? op.time.median : -1; });
  std::ranges::sort(shown);
  TextTable table({{"#"}, {"nodes", kLeft, kNamesWidth}});
  for (const size_t i : shown)
    table.AddRow({std::to_string(i), internal::NamesText(profile.operators[i].nodes, kNamesWidth)});
  return fmt::format("\nWhat the {}fused steps hold:\n{}", count < fused ? "slowest " : "",
                     table.ToString());
}

std::string OperatorTable(const Profile& profile, size_t count, const Work& total) {
  TextTable table({{"#"},
                   {"type", kLeft, 32, 18, ShortenedType},
                   {"name", kLeft, 32, 8},
                   {"ms"},
                   {"share"},
                   {"GFLOP/s"},
                   {"GB/s"},
                   {"limit"},
                   {"in", kLeft},
                   {"kernel", kLeft, 40, 8}});
  const auto add_row = [&](std::vector<std::string> row, const Work& work, const std::string& limit,
                           const std::string& precision, const std::string& kernel) {
    AppendRates(work, total.ms, row);
    row.insert(row.end(), {limit, precision, kernel});
    table.AddRow(std::move(row));
  };
  std::vector<size_t> shown =
      TopOperators(profile, count, [](const OperatorProfile& op) { return op.time.median; });
  std::ranges::sort(shown);
  Work others;
  for (size_t i = 0; i < profile.operators.size(); ++i) {
    const OperatorProfile& op = profile.operators[i];
    if (!std::ranges::binary_search(shown, i)) {
      others.Add(WorkOf(op));
      continue;
    }
    if (op.copy_time) add_row({"", kCopies, op.name}, CopiesOf(op), "", "", "between devices");
    add_row({std::to_string(i), op.type, op.name}, WorkOf(op), LimitText(op),
            ShortName(op.precision), op.fell_back ? "on the CPU: " + op.kernel : op.kernel);
  }
  if (others.count > 0) add_row({"", fmt::format("{} more", others.count), ""}, others, "", "", "");
  return (others.count > 0 ? fmt::format("\nThe {} slowest operators:\n", shown.size()) : "\n") +
         table.ToString() + SupportTable(profile, shown);
}

// The `count` slowest of the operators in nested nets.
std::string NestedTable(const Profile& profile, size_t count, const Work& total) {
  std::vector<double> times;
  for (const OperatorProfile& holder : profile.operators) {
    for (const OperatorProfile& op : holder.nested) times.push_back(op.time.median);
  }
  if (times.empty()) return "";
  std::ranges::sort(times, std::greater());
  const double least_ms = times[std::min(count, times.size()) - 1];
  TextTable table({{"#"},
                   {"type", kLeft, 32, 16, ShortenedType},
                   {"name", kLeft, 32, 8},
                   {"calls"},
                   {"ms"},
                   {"share"},
                   {"GFLOP/s"},
                   {"GB/s"},
                   {"limit"},
                   {"kernel", kLeft, 40, 6}});
  for (size_t i = 0; i < profile.operators.size(); ++i) {
    for (const OperatorProfile& op : profile.operators[i].nested) {
      if (op.time.median < least_ms) continue;
      std::vector<std::string> row = {std::to_string(i), op.type, op.name,
                                      std::to_string(op.calls)};
      AppendRates(WorkOf(op), total.ms, row);
      row.insert(row.end(), {LimitText(op), op.kernel});
      table.AddRow(std::move(row));
    }
  }
  return fmt::format("\nThe {}operators in nested nets, each for all its calls:\n{}",
                     count < times.size() ? "slowest " : "", table.ToString());
}

// Those beyond the `count` slowest types share a row.
std::string TypeTable(const Profile& profile, size_t count, const Work& total) {
  std::map<std::string, Work> by_type;
  for (const OperatorProfile& op : profile.operators) {
    by_type[op.type].Add(WorkOf(op));
    if (op.copy_time) by_type[kCopies].Add(CopiesOf(op));
  }
  std::vector<std::pair<std::string, Work>> rows(by_type.begin(), by_type.end());
  std::ranges::stable_sort(rows, {}, [](const auto& row) { return -row.second.ms; });
  if (rows.size() - 1 > count) {
    std::pair<std::string, Work> others = {fmt::format("{} more types", rows.size() - count), {}};
    for (; rows.size() > count; rows.pop_back()) others.second.Add(rows.back().second);
    rows.push_back(others);
  }
  rows.emplace_back("total", total);

  TextTable table({{"type", kLeft, 50, 50, ShortenedType},
                   {"count"},
                   {"ms"},
                   {"share"},
                   {"GFLOP/s"},
                   {"GB/s"}});
  for (const auto& [type, work] : rows) {
    std::vector<std::string> row = {type, std::to_string(work.count)};
    AppendRates(work, total.ms, row);
    table.AddRow(std::move(row));
  }
  return "\n" + table.ToString();
}

// Of a long net the types say more than single operators, so they come first.
std::string Tables(const Profile& profile, size_t operators) {
  constexpr size_t kShownOfOtherTables = 10;
  Work total;
  for (const OperatorProfile& op : profile.operators) {
    total.Add(WorkOf(op));
    if (op.copy_time) total.Add(CopiesOf(op));
  }
  if (operators == 0 || operators >= profile.operators.size()) {
    return LargestGainsTable(profile) + OperatorTable(profile, SIZE_MAX, total) +
           NestedTable(profile, operators == 0 ? SIZE_MAX : operators, total) +
           TypeTable(profile, SIZE_MAX, total) + NodesTable(profile, SIZE_MAX);
  }
  return LargestGainsTable(profile) + TypeTable(profile, kShownOfOtherTables, total) +
         OperatorTable(profile, operators, total) + NestedTable(profile, operators, total) +
         NodesTable(profile, std::min(operators, kShownOfOtherTables));
}

std::string Mebibytes(size_t bytes) {
  return fmt::format("{:.1f}", static_cast<double>(bytes) / (1 << 20));
}

std::string CriticalPathLine(const Schedule& schedule) {
  const std::string line = fmt::format(
      "critical  path {} ms through {} operators: {}", MillisecondsText(schedule.critical_path_ms),
      schedule.critical_path.size(), fmt::join(schedule.critical_path, " "));
  return internal::Shortened(line, internal::kLineWidth) + "\n";
}

std::string SummaryLines(const Profile& profile) {
  const double ms = profile.latency.median;
  std::string text = "\n";
  const double sum = internal::OperatorsMs(profile);
  if (profile.schedule && profile.schedule->workers > 1) {
    text += fmt::format("operators {} ms on {} workers, in a run of {}\n", MillisecondsText(sum),
                        profile.schedule->workers, MillisecondsText(ms));
  } else if (!profile.operators.empty() && ms > 0) {
    text += fmt::format("operators {} ms of {}; the rest, {:.1f}%, is overhead and noise\n",
                        MillisecondsText(sum), MillisecondsText(ms), 100 * (1 - sum / ms));
  }
  if (profile.schedule) text += CriticalPathLine(*profile.schedule);
  text += fmt::format("rate      {:.1f} items/s at a batch of {}",
                      internal::ItemsPerSecond(profile.batch, ms), profile.batch);
  if (profile.load_ms) text += fmt::format("   loading {} ms", MillisecondsText(*profile.load_ms));
  if (profile.first_run_ms)
    text += fmt::format("   first run {} ms", MillisecondsText(*profile.first_run_ms));
  const Footprint& m = profile.memory;
  text += fmt::format(
      "\nMiB       weights and inputs {}   activations {}   scratch {}   peak of the process {}\n",
      Mebibytes(m.weights), Mebibytes(m.activations), Mebibytes(m.scratch),
      Mebibytes(m.process_peak));
  for (const Limits& limits : profile.limits) {
    text += fmt::format("limits    {}: {:.0f} GFLOP/s   GB/s:", limits.device,
                        limits.flops_per_second / 1e9);
    for (const Limits::Level& level : limits.levels)
      text += fmt::format("  {} {:.0f}", level.name, level.bytes_per_second / 1e9);
    text += '\n';
  }
  for (const auto& [precision, rate] : profile.ceilings)
    text += fmt::format("limits    cpu in {}: {:.0f} GFLOP/s\n", precision, rate / 1e9);
  if (!profile.why_no_roofline.empty())
    text += fmt::format("limits    none, since {}\n", internal::Printable(profile.why_no_roofline));
  return text + fmt::format("build     {}\n", internal::Printable(profile.build));
}

std::string Notes(const Profile& profile) {
  if (profile.operators.empty()) return "";
  std::set<std::string> notes;
  for (const OperatorProfile& op : profile.operators) {
    if (op.saved_flops != 0)
      notes.insert(
          "Winograd multiplies less, so its GFLOP/s can pass the peak; its limit counts only "
          "the products done.\n");
    if (op.roofline && !op.roofline->reason.empty())
      notes.insert(fmt::format("* {} is above its limit: {}.\n", ShortenedType(op.type, 16),
                               op.roofline->reason));
  }
  return std::accumulate(notes.rbegin(), notes.rend(),
                         std::string("\nTimes are medians. GFLOP/s counts a multiply-add as two "
                                     "and a convolution as a direct one, and GB/s\n"
                                     "each input and output once. `limit` is the share reached of "
                                     "the limit that binds the operator.\n"));
}

}  // namespace

std::string internal::MillisecondsText(double ms) {
  const double decimals = ms > 0 ? std::clamp(2 - std::floor(std::log10(ms)), 2.0, 6.0) : 0;
  return fmt::format("{:.{}f}", ms, static_cast<int>(decimals));
}

std::string internal::ShapesText(const std::vector<OperatorProfile::Blob>& blobs, size_t at_most) {
  std::vector<std::string> shapes;
  for (const auto& [name, spec] : std::span(blobs).first(std::min(at_most, blobs.size()))) {
    const std::string dims = fmt::to_string(fmt::join(spec.shape.begin(), spec.shape.end(), "x"));
    shapes.push_back(dims.empty() ? "scalar" : dims);
  }
  if (blobs.size() > at_most) shapes.emplace_back("..");
  return Join(shapes, " ");
}

std::string internal::SizesText(const std::vector<Profile::Dimension>& dimensions) {
  std::vector<std::string> items;
  items.reserve(dimensions.size());
  for (const auto& [name, size] : dimensions) items.push_back(fmt::format("{}={}", name, size));
  return Join(items, ", ");
}

std::string ToText(const Profile& profile) {
  constexpr size_t kShownInFull = 64;
  constexpr size_t kShownOfLongNet = 30;
  return ToText(profile, profile.operators.size() <= kShownInFull ? 0 : kShownOfLongNet);
}

std::string ToText(const Profile& profile, size_t operators) {
  const std::string machine = internal::Printable(
      fmt::format(" on {}{}, {}, {} thread{}",
                  profile.gpus.empty() ? "" : internal::Join(profile.gpus, ", ") + " with ",
                  profile.cpu, profile.simd, profile.threads, profile.threads == 1 ? "" : "s"));
  const std::string name =
      internal::Shortened(profile.net.empty() ? "net" : internal::Printable(profile.net), 32);
  // Contention makes every figure unreliable, so that warning comes first.
  std::string text = profile.contended ? WarningLine(profile) : "";
  text += internal::Shortened(name + machine, internal::kLineWidth) + "\n";
  text += internal::RandomWeightsText(profile);
  if (!profile.free_dimensions.empty()) {
    text += fmt::format("--dim     {}\n",
                        internal::Printable(internal::SizesText(profile.free_dimensions)));
  }
  text += PrecisionLine(profile) + TimingLine("whole net", profile.latency);
  if (profile.forward) text += TimingLine("forward", *profile.forward);
  if (profile.backward) text += TimingLine("backward", *profile.backward);
  if (!profile.contended) text += WarningLine(profile);

  text += internal::AdviceSection(profile);
  if (!profile.operators.empty()) text += Tables(profile, operators);
  return text + SummaryLines(profile) + Notes(profile) + internal::FindingsText(profile) +
         internal::PrecisionText(profile, operators);
}

}  // namespace doppio
