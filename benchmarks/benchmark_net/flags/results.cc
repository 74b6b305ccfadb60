// What is printed, and which files are written.
#include <algorithm>

#include "doppio/benchmarks/benchmark_net/flags/flag.h"

FLAG(string, report, "", "Run no net, but show, convert or compare this stored JSON.");
FLAG(string, html, "", "Also write the profile as one page, with charts.");
FLAG(string, json, "", "Also write the profile to this file as JSON; - prints only that.");
FLAG(string, csv, "", "Also write a row for each operator to this file.");
FLAG(string, trace, "", "Also write a Chrome trace, for Perfetto.");
FLAG(int64, top, 0, "List this many of the slowest operators; 0 for all. Without it, a screenful.");
FLAG(bool, measure_memory, false, "Also report the memory used.");

FLAG(string, output, "", "Blobs to write to files afterwards, between commas; * for all.");
FLAG(string, output_folder, "", "The folder for those files.");
FLAG(string, output_format, "blob", "Their format: blob (a binary BlobProto), npy or text.");
FLAG(bool, text_output, false, "The same as --output_format=text.");

FLAG(bool, print_net, false, "Print the net as it would be timed, and stop.");
FLAG(string, save_net, "", "Also write the net to this file; as text if it ends in txt.");
FLAG(string, save_weights, "", "Also write its weights to this file, as safetensors.");
FLAG(string, save_inputs, "", "Also write its inputs to this file, as safetensors.");

namespace doppio::benchmark_net {
namespace {

OutputFormat Format() {
  RequireOneOf("output_format", FLAGS_output_format, {"blob", "npy", "text"});
  Require(!FLAGS_text_output || FLAGS_output_format != "npy",
          "--text_output contradicts --output_format=npy");
  if (FLAGS_output_format == "npy") return OutputFormat::kNpy;
  return FLAGS_text_output || FLAGS_output_format == "text" ? OutputFormat::kText
                                                            : OutputFormat::kBlobProto;
}

void RefuseFlagsOfARun() {
  constexpr std::string_view kForStoredProfiles[] = {
      "report",   "html",          "json",           "csv",           "trace", "top",
      "baseline", "force_compare", "fail_if_slower", "fail_if_unsure"};
  for (const std::string_view flag : ListedFlags()) {
    Require(std::ranges::count(kForStoredProfiles, flag) > 0 || !IsGiven(std::string(flag).c_str()),
            "--{} does not go with --report, which runs no net", flag);
  }
}

}  // namespace

void ReadResultFlags(Settings& settings) {
  settings.report = FLAGS_report;
  if (!settings.report.empty()) RefuseFlagsOfARun();
  RefuseWithPlan(settings, {"html", "json", "csv", "trace", "print_net", "save_net", "save_weights",
                            "save_inputs"});
  settings.html = FLAGS_html;
  settings.json = FLAGS_json;
  settings.csv = FLAGS_csv;
  settings.trace = FLAGS_trace;
  settings.top = Count("top", FLAGS_top, 0);
  settings.measure_memory = FLAGS_measure_memory;

  settings.outputs = SplitList(FLAGS_output, ',');
  settings.write_outputs =
      !FLAGS_output.empty() || !FLAGS_output_folder.empty() || IsGiven("output_format");
  settings.output_folder = FLAGS_output_folder;
  settings.output_format = Format();

  settings.print_net = FLAGS_print_net;
  settings.save_net = FLAGS_save_net;
  settings.save_weights = FLAGS_save_weights;
  settings.save_inputs = FLAGS_save_inputs;
}

}  // namespace doppio::benchmark_net
