#include <cmath>
#include <map>

#include "doppio/base/text.h"
#include "doppio/runtime/profile/profile.h"
#include "doppio/runtime/profile/text_table.h"

namespace doppio {
namespace {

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

// At least three significant digits.
std::string Milliseconds(double ms) {
  const double decimals = ms > 0 ? std::clamp(2 - std::floor(std::log10(ms)), 2.0, 6.0) : 0;
  return fmt::format("{:.{}f}", ms, static_cast<int>(decimals));
}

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

// "1x3x224x224 64x3x7x7"; the JSON has them all.
std::string Shapes(const std::vector<OperatorProfile::Blob>& blobs, size_t at_most) {
  std::vector<std::string> shapes;
  for (const auto& [name, spec] : std::span(blobs).first(std::min(at_most, blobs.size()))) {
    std::vector<std::string> dims;
    for (const int64_t dim : spec.shape) dims.push_back(std::to_string(dim));
    shapes.push_back(dims.empty() ? "scalar" : internal::Join(dims, "x"));
  }
  if (blobs.size() > at_most) shapes.emplace_back("..");
  return internal::Join(shapes, " ");
}

std::string TimingLine(std::string_view title, const Timing& timing) {
  return fmt::format("{:<9} median {} ms   quartiles {} to {}   p99 {}   ({} run{})\n", title,
                     Milliseconds(timing.median), Milliseconds(timing.p25),
                     Milliseconds(timing.p75), Milliseconds(timing.p99), timing.runs,
                     timing.runs == 1 ? "" : "s");
}

std::string OperatorTable(const Profile& profile, double total_ms) {
  TextTable table({{"#"},
                   {"type", kLeft, 32},
                   {"name", kLeft, 24},
                   {"ms"},
                   {"share"},
                   {"GFLOP/s"},
                   {"GB/s"},
                   {"kernel", kLeft},
                   {"shapes", kLeft}});
  int index = 0;
  for (const OperatorProfile& op : profile.operators) {
    if (op.copy_time) {
      std::vector<std::string> row = {"", kCopies, op.name};
      AppendRates(CopiesOf(op), total_ms, row);
      row.insert(row.end(), {"between devices", ""});
      table.AddRow(std::move(row));
    }
    std::vector<std::string> row = {std::to_string(index++), op.type, op.name};
    AppendRates(WorkOf(op), total_ms, row);
    row.push_back(op.fell_back ? "on the CPU: " + op.kernel : op.kernel);
    row.push_back(Shapes(op.inputs, 3) + (op.inputs.empty() ? "-> " : " -> ") +
                  Shapes(op.outputs, 2));
    table.AddRow(std::move(row));
  }
  return table.ToString();
}

std::string TypeTable(const Profile& profile, const Work& total) {
  std::map<std::string, Work> by_type;
  for (const OperatorProfile& op : profile.operators) {
    by_type[op.type].Add(WorkOf(op));
    if (op.copy_time) by_type[kCopies].Add(CopiesOf(op));
  }
  std::vector<std::pair<std::string, Work>> rows(by_type.begin(), by_type.end());
  std::stable_sort(rows.begin(), rows.end(),
                   [](const auto& a, const auto& b) { return a.second.ms > b.second.ms; });
  rows.emplace_back("total", total);

  TextTable table({{"type", kLeft}, {"count"}, {"ms"}, {"share"}, {"GFLOP/s"}, {"GB/s"}});
  for (const auto& [type, work] : rows) {
    std::vector<std::string> row = {type, std::to_string(work.count)};
    AppendRates(work, total.ms, row);
    table.AddRow(std::move(row));
  }
  return table.ToString();
}

}  // namespace

std::string ToText(const Profile& profile) {
  std::string text =
      fmt::format("{} on {}{}, {}, {} thread{}\n",
                  profile.net.empty() ? "net" : internal::Printable(profile.net),
                  profile.gpus.empty() ? "" : internal::Join(profile.gpus, ", ") + " with ",
                  profile.cpu, profile.simd, profile.threads, profile.threads == 1 ? "" : "s");
  text += TimingLine("whole net", profile.latency);
  if (profile.forward) text += TimingLine("forward", *profile.forward);
  if (profile.backward) text += TimingLine("backward", *profile.backward);
  if (profile.operators.empty()) return text;

  Work total;
  for (const OperatorProfile& op : profile.operators) {
    total.Add(WorkOf(op));
    if (op.copy_time) total.Add(CopiesOf(op));
  }
  return text + "\n" + OperatorTable(profile, total.ms) + "\n" + TypeTable(profile, total) +
         "\nTimes are medians. GFLOP/s counts a multiply-add as two and a convolution as a direct "
         "one,\nso Winograd's can exceed the machine's peak. GB/s counts each input and output "
         "once.\n";
}

}  // namespace doppio
