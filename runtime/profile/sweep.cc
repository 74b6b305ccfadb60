#include "doppio/runtime/profile/sweep.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "doppio/base/text.h"
#include "doppio/runtime/profile/report.h"
#include "doppio/runtime/profile/text_table.h"

namespace doppio::internal {
namespace {

using SweepPoints = std::vector<SweepPoint*>;

// Points that keep up with the same rate differ only by noise, so their latency decides.
bool ServesMore(const SweepPoint& a, const SweepPoint& b) {
  const auto rank = [](const SweepPoint& point) {
    return std::pair(
        point.rate.value_or(point.requests_per_second) * static_cast<double>(point.batch),
        -point.p99_ms.value_or(point.max_ms));
  };
  return rank(a) > rank(b);
}

std::string WhyNoneIsBest(const SweepPoints& points, std::optional<double> max_p99_ms) {
  if (std::ranges::all_of(points, &SweepPoint::overloaded)) return "Every setting was overloaded.";
  const SweepPoint* nearest = nullptr;
  for (const SweepPoint* point : points) {
    if (!point->overloaded && point->p99_ms && (!nearest || point->p99_ms < nearest->p99_ms))
      nearest = point;
  }
  if (nearest == nullptr) return "No setting is known to meet the limit on p99.";
  return fmt::format("No setting has a p99 within {:g} ms. The lowest is {} ms, with {}.",
                     *max_p99_ms, MillisecondsText(*nearest->p99_ms), SettingText(*nearest));
}

std::string MarkBest(const SweepPoints& points, std::optional<double> max_p99_ms) {
  SweepPoint* best = nullptr;
  for (SweepPoint* point : points) {
    const bool in_time = !max_p99_ms || (point->p99_ms && *point->p99_ms <= *max_p99_ms);
    if (in_time && !point->overloaded && (!best || ServesMore(*point, *best))) best = point;
  }
  if (best == nullptr) {
    const std::string sizes = SettingText({{}, points[0]->dimensions});
    return (sizes.empty() ? "" : sizes + ": ") + WhyNoneIsBest(points, max_p99_ms);
  }
  best->best = true;
  return fmt::format("Most throughput{}: {:.1f} items/s, with {}.",
                     max_p99_ms ? fmt::format(" with a p99 within {:g} ms", *max_p99_ms) : "",
                     best->items_per_second(), SettingText(*best));
}

std::string SweepHeading(const SweepSummary& summary) {
  if (summary.arrivals.empty()) return "Whole runs, one after the other; times in ms:";
  return fmt::format("{} for {:g} s; latency in ms from when a request was due:",
                     summary.arrivals == "closed"    ? "Each caller calls again at once"
                     : summary.arrivals == "poisson" ? "Requests arrive at random"
                                                     : "Requests arrive evenly",
                     summary.seconds.value_or(0));
}

std::string SweepTable(const std::vector<SweepPoint>& sweep) {
  std::vector<TextTable::Column> columns;
  std::vector<std::vector<std::string>> rows(sweep.size());
  const auto add = [&](TextTable::Column column, const auto& cell) {
    columns.push_back(std::move(column));
    for (size_t i = 0; i < sweep.size(); ++i) rows[i].push_back(fmt::to_string(cell(sweep[i])));
  };
  using Point = const SweepPoint&;
  const auto add_latency = [&](const char* title, auto field) {
    add({title}, [&](Point p) {
      const double ms = std::optional<double>(p.*field).value_or(0);
      return ms > 0 ? (p.unserved > 0 ? ">" : "") + MillisecondsText(ms) : "-";
    });
  };
  const auto add_memory = [&](const char* title, size_t SweepMeasurement::*bytes) {
    if (sweep[0].*bytes > 0) add({title}, [&](Point p) { return (p.*bytes + (1 << 19)) >> 20; });
  };
  const auto tenths = [](double value) { return fmt::format("{:.1f}", value); };

  Point first = sweep[0];
  for (size_t i = 0; i < first.dimensions.size(); ++i) {
    add({first.dimensions[i].first, TextTable::Align::kRight, 24, 8},
        [&](Point p) { return i < p.dimensions.size() ? p.dimensions[i].second : 0; });
  }
  add({"batch"}, [](Point p) { return p.batch; });
  add({"threads"}, [](Point p) { return p.threads; });
  if (first.callers > 0) add({"callers"}, [](Point p) { return p.callers; });
  if (first.rate) add({"rate"}, [](Point p) { return p.rate.value_or(0); });
  if (first.callers > 0) add({"req/s"}, [&](Point p) { return tenths(p.requests_per_second); });
  add({"items/s"}, [&](Point p) { return tenths(p.items_per_second()); });
  if (first.callers == 0) {
    add({"times the first"}, [&](Point p) {
      return fmt::format("{:.2f}", p.items_per_second() / first.items_per_second());
    });
  }
  add_latency("p50", &SweepPoint::median_ms);
  add_latency("p90", &SweepPoint::p90_ms);
  add_latency("p99", &SweepPoint::p99_ms);
  add_latency("max", &SweepPoint::max_ms);
  add_memory("MiB", &SweepPoint::peak_bytes);
  add_memory("GPU MiB", &SweepPoint::gpu_bytes);
  add({"", TextTable::Align::kLeft}, [](Point p) {
    return fmt::format("{}{}",
                       p.best         ? "best"
                       : p.overloaded ? "overloaded"
                                      : "",
                       p.contended ? "*" : "");
  });

  TextTable table(std::move(columns));
  for (std::vector<std::string>& row : rows) table.AddRow(std::move(row));
  return table.ToString();
}

std::string SweepFootnotes(const std::vector<SweepPoint>& sweep) {
  std::string text;
  if (const size_t loading =
          std::ranges::max(sweep, {}, &SweepPoint::loading_peak_bytes).loading_peak_bytes) {
    text += fmt::format(
        "MiB is the process's peak while it was timed. Loading and warming up took up to {}.\n",
        (loading + (1 << 19)) >> 20);
  }
  if (std::ranges::any_of(sweep, &SweepPoint::contended))
    text += "* Its threads shared their cores, with each other or with other work.\n";
  return text;
}

}  // namespace

std::vector<std::string> ChooseBest(std::vector<SweepPoint>& sweep,
                                    std::optional<double> max_p99_ms) {
  std::map<decltype(SweepPoint::dimensions), SweepPoints> by_sizes;
  for (SweepPoint& point : sweep) by_sizes[point.dimensions].push_back(&point);
  std::vector<std::string> sentences;
  if (sweep.size() > 1 || max_p99_ms) {
    for (const auto& [sizes, points] : by_sizes) {
      if (points.size() > 1 || max_p99_ms) sentences.push_back(MarkBest(points, max_p99_ms));
    }
  }

  const auto note = [&](const auto& applies, std::string_view what) {
    if (const auto count = std::ranges::count_if(sweep, applies); count > 0)
      sentences.push_back(fmt::format("{} setting{} {}", count, count == 1 ? "" : "s", what));
  };
  note(&SweepPoint::overloaded,
       "could not keep up with the rate. Overloaded, latency grows with the run's length.");
  note([](const SweepPoint& point) { return point.unserved > 0; },
       "left requests unserved. They count with their wait so far, so latencies are lower bounds.");
  note([](const SweepPoint& point) { return !point.p99_ms; },
       fmt::format("had too few requests for a p99, which takes {}. Raise --duration.",
                   kFewestRequestsForP99));
  return sentences;
}

std::string SettingText(const SweepPoint& point) {
  std::vector<std::string> parts;
  const auto add = [&](std::string_view name, auto value) {
    if (value > 0) parts.push_back(fmt::format("{}={}", name, value));
  };
  for (const auto& [name, size] : point.dimensions) add(name, size);
  add("batch", point.batch);
  add("threads", point.threads);
  add("callers", point.callers);
  add("rate", point.rate.value_or(0));
  return Join(parts, ", ");
}

std::string SweepText(const Profile& profile) {
  if (profile.sweep.empty()) return "";
  const SweepSummary summary = profile.sweep_summary.value_or(SweepSummary());
  std::string text = fmt::format("\n{}\n{}{}", SweepHeading(summary), SweepTable(profile.sweep),
                                 SweepFootnotes(profile.sweep));
  if (!summary.conclusions.empty()) text += '\n';
  for (const std::string& sentence : summary.conclusions) text += Printable(sentence) + '\n';
  return text;
}

}  // namespace doppio::internal
