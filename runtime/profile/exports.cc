// The profile for other programs: spreadsheets, Perfetto and browsers.
#include <nlohmann/json.hpp>
#include <set>

#include "doppio/base/text.h"
#include "doppio/runtime/profile/report.h"

namespace doppio {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kPage =
#include "doppio/runtime/profile/page.inc"
    ;

// A spreadsheet would run what starts like a formula, even within quotes.
std::string CsvText(const std::string& text) {
  const size_t formula = text.find_first_of("=+-@\t\r\n");
  std::string cell = formula != text.npos && formula == text.find_first_not_of(' ') ? "\"'" : "\"";
  for (const char c : text) cell.append(c == '"' ? 2 : 1, c);
  return cell + '"';
}

// An operator of a nested net has no `position`, but that of its `holder`.
std::string CsvRow(const OperatorProfile& op, const std::string& position,
                   const std::string& holder) {
  const auto if_any = [](const auto& number) { return number ? fmt::format("{}", *number) : ""; };
  const std::optional<Roofline>& r = op.roofline;
  return fmt::format("{},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{}\r\n", position,
                     CsvText(op.type), CsvText(op.name), CsvText(op.kernel), op.device,
                     op.time.median, op.time.p25, op.time.p75, op.flops, op.bytes,
                     r ? fmt::format("{},{},{}", CsvText(r->limit), r->share, r->gain_ms) : ",,",
                     CsvText(internal::ShapesText(op.inputs, SIZE_MAX)),
                     CsvText(internal::ShapesText(op.outputs, SIZE_MAX)), if_any(op.mean_support),
                     CsvText(internal::Join(op.nodes, ", ")), op.precision, if_any(op.live_bytes),
                     holder, op.calls);
}

Json Event(const std::string& name, const std::string& category, double start_ms, double ms,
           int worker = 0) {
  return {{"name", name},      {"cat", category},      {"ph", "X"},      {"pid", 1},
          {"tid", worker + 1}, {"ts", 1e3 * start_ms}, {"dur", 1e3 * ms}};
}

}  // namespace

std::string ToCsv(const Profile& profile) {
  std::string csv =
      "position,type,name,kernel,device,median_ms,p25_ms,p75_ms,flops,bytes,limit,share_of_limit,"
      "gain_ms,inputs,outputs,mean_support,nodes,precision,live_bytes,nested_in,calls\r\n";
  for (int number = 0; const OperatorProfile& op : profile.operators) {
    const std::string position = std::to_string(number++);
    csv += CsvRow(op, position, "");
    for (const OperatorProfile& inner : op.nested) csv += CsvRow(inner, "", position);
  }
  return csv;
}

// A profile that was read from JSON has only medians, which make one run.
std::string ToTrace(const Profile& profile) {
  // Keeps rounding from making neighbours overlap, which a viewer would drop.
  constexpr double kGapMs = 2e-6;
  const size_t sampled = profile.operators.empty() ? 0 : profile.operators[0].samples.size();
  Json events = Json::array(
      {{{"name", "process_name"}, {"ph", "M"}, {"pid", 1}, {"args", {{"name", profile.net}}}}});
  std::set<int> workers;
  double now = 0;
  for (size_t run = 0; run < std::clamp<size_t>(sampled, 1, internal::kTracedRuns); ++run) {
    const size_t whole = events.size();
    const double start = now;
    events.push_back(nullptr);
    for (const OperatorProfile& op : profile.operators) {
      const auto add = [&](const std::string& name, const std::string& category,
                           double ms) -> Json& {
        const bool has_slot = run < op.slots.size();
        const double begin = kGapMs + (has_slot ? start + op.slots[run].start_ms : now);
        events.push_back(Event(name, category, begin, ms, has_slot ? op.slots[run].worker : 0));
        if (has_slot) workers.insert(op.slots[run].worker);
        now = std::max(now, begin + ms);
        return events.back();
      };
      if (op.copy_time) add(op.name, "(copies)", op.copy_time->median);
      add(op.type + " " + op.name, op.type,
          run < op.samples.size() ? op.samples[run] : op.time.median)["args"] = {
          {"kernel", op.kernel},
          {"precision", ToString(op.precision)},
          {"device", ToString(op.device)},
          {"flops", op.flops},
          {"bytes", op.bytes},
          {"inputs", internal::ShapesText(op.inputs, SIZE_MAX)},
          {"outputs", internal::ShapesText(op.outputs, SIZE_MAX)},
          {"nodes", op.nodes}};
    }
    now += profile.operators.empty() ? profile.latency.median : kGapMs;
    events[whole] = Event(fmt::format("run {}", run + 1), "net", start, now - start);
    now += kGapMs;
  }
  for (const int worker : workers) {
    events.push_back({{"name", "thread_name"},
                      {"ph", "M"},
                      {"pid", 1},
                      {"tid", worker + 1},
                      {"args", {{"name", fmt::format("worker {}", worker)}}}});
  }
  return Json({{"traceEvents", events}, {"displayTimeUnit", "ms"}})
             .dump(-1, ' ', false, Json::error_handler_t::replace) +
         "\n";
}

// The page draws itself from embedded JSON. '<' is escaped so that no name can close the element.
std::string ToHtml(const Profile& profile) {
  constexpr std::string_view kPlace = "PROFILE_JSON";
  const size_t place = kPage.find(kPlace);
  std::string html(kPage.substr(0, place));
  bool in_indent = false;  // It would be half of the page.
  for (const char c : ToJson(profile)) {
    in_indent = c == '\n' || (in_indent && c == ' ');
    if (!in_indent) c == '<' ? html += "\\u003c" : html += c;
  }
  return html.append(kPage.substr(place + kPlace.size()));
}

}  // namespace doppio
