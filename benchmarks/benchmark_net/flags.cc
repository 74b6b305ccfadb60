#include "doppio/benchmarks/benchmark_net/flags.h"

#include <gflags/gflags.h>

#include <algorithm>
#include <charconv>
#include <iomanip>
#include <sstream>
#include <utility>

#include "doppio/base/error.h"
#include "doppio/base/log.h"
#include "doppio/base/text.h"

DEFINE_string(net, "", "The net to time: an ONNX model, or Caffe2's text or binary.");
DEFINE_string(plan, "", "Or a plan to run once, with the time of each of its nets.");
DEFINE_string(init_net, "", "A net to run once beforehand, which makes the weights.");
DEFINE_string(weights, "", "A file of weights: a minidb, or safetensors, dense or sparse-bitmask.");
DEFINE_bool(allow_incomplete, false,
            "Let weights that this file lacks keep the init net's values.");
DEFINE_string(allow_writes, "",
              "Files or folders outside the current one that the nets may write, between commas.");
DEFINE_bool(compress_weights, false, "Turn pruned FC layers into BitmaskFC where that pays.");
DEFINE_string(load_ops, "", "Shared libraries with operators of your own, between commas.");
DEFINE_int32(opt, 0,
             "1 optimises the net as a Predictor does, and is the default for an ONNX model.");
DEFINE_bool(print_net, false, "Print the net as it would be timed, and stop.");
DEFINE_string(save_net, "", "Also write the net to this file; as text if it ends in txt.");
DEFINE_string(save_weights, "", "Also write its weights to this file, as safetensors.");
DEFINE_string(save_inputs, "", "Also write its inputs to this file, as safetensors.");
DEFINE_bool(backward, false, "Add the gradient operators, and report them apart.");
DEFINE_string(device, "", "cpu, cuda or cuda:N: run there, whatever the nets were saved for.");
DEFINE_bool(allow_tf32, false, "Let a GPU round the factors of products and convolutions to TF32.");
DEFINE_string(precision, "float32", "bfloat16 rounds the factors of products and convolutions.");
DEFINE_string(keep_float32, "", "Operators to leave in float32, between commas; * is a wildcard.");

DEFINE_string(dim, "", "Sizes for an ONNX model's free dimensions: batch=8,length=64");
DEFINE_string(input, "", "The blobs to feed, between commas.");
DEFINE_string(input_dims, "", "Their shapes, to be filled at random: 1,3,224,224;1,3");
DEFINE_string(input_type, "",
              "Their types: float, int, uint8_t, ...; one, or one each between semicolons.");
DEFINE_string(input_file, "", "Or their files, between commas: .npy, BlobProto or TensorProtos.");
DEFINE_uint64(seed, 0, "Seeds the random inputs and the fills.");

DEFINE_int64(iter, 0, "Timed runs. Without it, about a second's worth.");
DEFINE_int64(warmup, 0, "Untimed runs, at least one. Without it, a tenth of a second's worth.");
DEFINE_bool(run_individual, true, "Time each operator too.");
DEFINE_int32(threads, 0, "Threads to use. Without it, OMP_NUM_THREADS or the usable cores.");
DEFINE_bool(data_parallel, false, "Under mpirun, average the gradients and time each rank.");
DEFINE_uint32(memory_limit, 0, "MiB that all tensors may take. Without it, the machine's memory.");
DEFINE_bool(wipe_cache, false, "Empty the CPU's caches before each timed run.");
DEFINE_double(sleep_before_run, 0, "Seconds to pause before the first run.");
DEFINE_double(sleep_between_iteration, 0, "Seconds to pause between timed runs.");
DEFINE_double(sleep_between_net_and_operator, 0,
              "Seconds to pause before the operators are timed.");

DEFINE_bool(roofline, true, "Measure the machine's limits, and set each operator against them.");
DEFINE_string(sweep_threads, "", "Also time the net with these numbers of threads: 1,2,4");
DEFINE_string(sweep_batch, "", "Also time it with these sizes of each input's first axis: 1,8,64");

DEFINE_string(baseline, "", "Compare with the JSON of an earlier run.");
DEFINE_bool(force_compare, false,
            "Accept a baseline with other shapes, precision, threads or machine.");
DEFINE_string(vs, "", "Compare, in turns, with another net's file or other flags: '--opt=0'.");
DEFINE_string(fail_if_slower, "",
              "Exit with 2 if the net is slower by more than this, as in 5%, with 95% confidence.");
DEFINE_bool(verify, false, "Check the outputs against a plain CPU run, and look for NaNs.");
DEFINE_bool(compare_precision, false,
            "Show each layer's time won and error caused, by --precision or against --vs.");
DEFINE_double(max_error, 0, "With that, keep layers in float32 until the error is down to this.");

DEFINE_string(json, "", "Also write the profile to this file as JSON; - prints only that.");
DEFINE_string(csv, "", "Also write a row for each operator to this file.");
DEFINE_string(trace, "", "Also write a Chrome trace, for Perfetto.");
DEFINE_string(html, "", "Also write the profile as one page, with charts.");
DEFINE_int64(top, 0,
             "List this many of the slowest operators; 0 for all. Without it, a screenful.");
DEFINE_bool(measure_memory, false, "Also report the memory used.");
DEFINE_string(output, "", "Blobs to write to files afterwards, between commas; * for all.");
DEFINE_string(output_folder, "", "The folder for those files.");
DEFINE_string(output_format, "blob", "Their format: blob (a binary BlobProto), npy or text.");
DEFINE_bool(text_output, false, "The same as --output_format=text.");

DEFINE_bool(list_ops, false, "List the operators.");
DEFINE_string(describe, "", "Describe this operator.");

DEFINE_string(backend, "builtin", "For Caffe2's command lines: sets every engine.");
DEFINE_bool(force_engine, false, "For Caffe2's command lines: sets every engine to --engine.");
DEFINE_string(engine, "", "See --force_engine.");
DEFINE_bool(force_algo, false, "For Caffe2's command lines: sets every algo argument to --algo.");
DEFINE_string(algo, "", "See --force_algo.");

namespace doppio::benchmark_net {
namespace {

using gflags::CommandLineFlagInfo;
using internal::SplitList;
using internal::Suggestion;

bool IsGiven(const char* flag) { return !gflags::GetCommandLineFlagInfoOrDie(flag).is_default; }

std::vector<CommandLineFlagInfo> OwnFlags() {
  std::vector<CommandLineFlagInfo> flags;
  gflags::GetAllFlags(&flags);
  std::erase_if(flags, [](const CommandLineFlagInfo& flag) { return flag.filename != __FILE__; });
  return flags;
}

void PrintHelp() {
  fmt::print(
      "Runs an ONNX model or a Caffe2 net, and shows where the time goes.\n\n"
      "  benchmark_net --net model.onnx [--dim batch=8]\n"
      "  benchmark_net --net NET [--init_net NET] [--input data --input_dims 1,3,224,224]\n\n");
  for (const CommandLineFlagInfo& flag : OwnFlags()) {
    const std::string& value = flag.default_value;
    const bool worth_saying = !value.empty() && value != "0" && value != "false";
    fmt::print("  --{:<17} {}{}\n", flag.name, flag.description,
               worth_saying ? fmt::format(" Default: {}.", value) : "");
  }
}

// gflags would refuse a misspelt flag too, but without a suggestion.
bool IsSwitch(const std::string& name) {
  CommandLineFlagInfo flag;
  if (gflags::GetCommandLineFlagInfo(name.c_str(), &flag)) return flag.type == "bool";
  if (name.starts_with("no") && gflags::GetCommandLineFlagInfo(name.c_str() + 2, &flag))
    return true;

  const std::vector<CommandLineFlagInfo> flags = OwnFlags();
  std::vector<std::string_view> names;
  names.reserve(flags.size());
  for (const CommandLineFlagInfo& known : flags) names.push_back(known.name);
  Fail("unknown flag '{}'{}", name, Suggestion(name, names));
}

// Joins each flag to its value. Caffe2's own parser took `--run_individual true`, where gflags
// would see a switch and a stray word.
std::vector<std::string> JoinedArguments(const std::vector<std::string>& given) {
  std::vector<std::string> arguments = {given[0]};
  for (size_t i = 1; i < given.size(); ++i) {
    std::string& word = arguments.emplace_back(given[i]);
    const size_t start = word.find_first_not_of('-');
    Require(start == 1 || start == 2,
            "'{}' is not a flag; a net is named with --net, and a value with spaces goes in quotes",
            word);
    const size_t equals = word.find('=');
    const bool is_switch = IsSwitch(word.substr(start, equals - start));
    if (equals == std::string::npos && i + 1 < given.size() &&
        (!is_switch || given[i + 1][0] != '-')) {
      word += fmt::format("={}", given[++i]);
    }
  }
  return arguments;
}

// Each --dim adds to those before it, where gflags would keep only the last. An empty one clears.
void AccumulateDims(std::vector<std::string>& arguments) {
  std::string all = FLAGS_dim;
  for (std::string& word : arguments) {
    if (!word.starts_with("--dim=") && !word.starts_with("-dim=")) continue;
    const std::string more = word.substr(word.find('=') + 1);
    all = all.empty() || more.empty() ? more : fmt::format("{},{}", all, more);
    word = "--dim=" + all;
  }
}

void ReadCommandLine(const std::vector<std::string>& given) {
  std::vector<std::string> arguments = JoinedArguments(given);
  AccumulateDims(arguments);
  std::vector<char*> pointers;
  pointers.reserve(arguments.size());
  for (std::string& argument : arguments) pointers.push_back(argument.data());
  int argc = static_cast<int>(pointers.size());
  char** argv = pointers.data();
  gflags::ParseCommandLineNonHelpFlags(&argc, &argv, /*remove_flags=*/false);
}

void RequireOneOf(std::string_view flag, const std::string& value,
                  const std::vector<std::string>& choices) {
  Require(std::find(choices.begin(), choices.end(), value) != choices.end(),
          "--{} is '{}', but must be one of {}", flag, value, internal::Join(choices, ", "));
}

std::optional<Device> ChosenDevice() {
  const std::string_view device =
      FLAGS_device.empty() && FLAGS_backend == "cuda" ? FLAGS_backend : FLAGS_device;
  if (device.empty()) return std::nullopt;
  if (device == "cpu") return Device();
  if (device == "cuda") return Device{DeviceType::kCuda, 0};
  constexpr std::string_view kPrefix = "cuda:";
  int index = -1;
  Require(device.starts_with(kPrefix) &&
              std::from_chars(device.begin() + kPrefix.size(), device.end(), index).ptr ==
                  device.end() &&
              index >= 0,
          "--device is '{}', but must be cpu, cuda or cuda:N", device);
  return Device{DeviceType::kCuda, index};
}

std::optional<std::string> Engine() {
  RequireOneOf(
      "backend", FLAGS_backend,
      {"builtin", "default", "nnpack", "eigen", "mkl", "cuda", "dnnlowp", "dnnlowp_acc16"});
  if (FLAGS_force_engine) return FLAGS_engine;
  if (FLAGS_backend == "builtin") return std::nullopt;
  return FLAGS_backend == "default" ? "" : FLAGS_backend;
}

OutputFormat Format() {
  RequireOneOf("output_format", FLAGS_output_format, {"blob", "npy", "text"});
  Require(!FLAGS_text_output || FLAGS_output_format != "npy",
          "--text_output contradicts --output_format=npy");
  if (FLAGS_output_format == "npy") return OutputFormat::kNpy;
  return FLAGS_text_output || FLAGS_output_format == "text" ? OutputFormat::kText
                                                            : OutputFormat::kBlobProto;
}

std::optional<int64_t> Count(const char* flag, int64_t value, int64_t least) {
  if (!IsGiven(flag)) return std::nullopt;
  Require(value >= least, "--{} is {}, but must be at least {}", flag, value, least);
  return value;
}

double Seconds(std::string_view flag, double value) {
  constexpr double kDay = 24 * 60 * 60;
  Require(value >= 0 && value <= kDay, "--{} is {}, but must be 0 to {} seconds", flag, value,
          kDay);
  return value;
}

std::vector<int64_t> Sizes(std::string_view flag, const std::string& list) {
  std::vector<int64_t> sizes;
  for (const std::string& item : SplitList(list, ',')) {
    const char* end = item.data() + item.size();
    Require(std::from_chars(item.data(), end, sizes.emplace_back()).ptr == end &&
                sizes.back() >= 1 && sizes.back() <= INT32_MAX,
            "--{} has '{}' where a count belongs; write it as in 1,2,4", flag, item);
  }
  return sizes;
}

std::map<std::string, int64_t> Dimensions() {
  std::map<std::string, int64_t> sizes;
  for (const std::string& item : SplitList(FLAGS_dim, ',')) {
    const size_t equals = item.rfind('=');
    const char* end = item.data() + item.size();
    int64_t size = -1;
    Require(equals != std::string::npos &&
                std::from_chars(item.data() + equals + 1, end, size).ptr == end && size >= 0,
            "--dim has '{}', but takes a name and a size, as in batch=8", item);
    sizes[item.substr(0, equals)] = size;
  }
  return sizes;
}

std::optional<double> Margin() {
  if (!IsGiven("fail_if_slower")) return std::nullopt;
  const std::string& text = FLAGS_fail_if_slower;
  const char* end = text.data() + text.size();
  double percent = -1;
  const char* stop = std::from_chars(text.data(), end, percent).ptr;
  Require(std::string_view(stop, end) == "%" && percent >= 0,
          "--fail_if_slower is '{}', but must be a percentage such as 5%", text);
  Require(!FLAGS_baseline.empty() || !FLAGS_vs.empty(),
          "--fail_if_slower needs --baseline or --vs");
  return percent / 100;
}

PrecisionOptions ChosenPrecision() {
  RequireOneOf("precision", FLAGS_precision, {"float32", "bfloat16"});
  return {FLAGS_precision == "bfloat16" ? Precision::kBFloat16 : Precision::kFloat32,
          SplitList(FLAGS_keep_float32, ',')};
}

void CheckPrecisionComparison(const Settings& settings) {
  Require(settings.compare_precision || !settings.max_error,
          "--max_error needs --compare_precision");
  if (!settings.compare_precision) return;
  const bool lowers = settings.precision.precision != Precision::kFloat32;
  Require(lowers != (settings.vs_settings != nullptr),
          "--compare_precision takes either --precision bfloat16, or for a quantised model --vs "
          "with the float one that it was made from");
  Require(settings.per_operator && (lowers || settings.vs_settings->per_operator),
          "--compare_precision needs the operators' times, so --run_individual must stay on");
  Require(settings.max_error.value_or(0) >= 0, "--max_error is {}, but must be at least 0",
          FLAGS_max_error);
}

Settings CurrentSettings() {
  if (!FLAGS_plan.empty()) {
    for (const char* flag : {"net",           "opt",         "backward",     "compress_weights",
                             "print_net",     "iter",        "warmup",       "wipe_cache",
                             "sweep_threads", "sweep_batch", "baseline",     "vs",
                             "verify",        "json",        "csv",          "trace",
                             "html",          "dim",         "save_net",     "save_weights",
                             "save_inputs",   "precision",   "keep_float32", "compare_precision"})
      Require(!IsGiven(flag), "--{} is for a net, and does not go with --plan", flag);
  }
  for (const char* flag : {"plan", "opt", "sweep_threads", "sweep_batch", "vs", "verify"})
    Require(!FLAGS_data_parallel || !IsGiven(flag), "--{} does not go with --data_parallel", flag);
  Require(!FLAGS_net.empty() || !FLAGS_plan.empty() || FLAGS_list_ops || IsGiven("describe"),
          "name the net to time with --net FILE; --help lists the flags");
  Require(FLAGS_opt >= 0, "--opt is {}, but must be 0 or 1", FLAGS_opt);
  Require(FLAGS_opt == 0 || !FLAGS_backward,
          "--opt is for inference, and does not go with --backward");

  return Settings{
      .list_ops = FLAGS_list_ops,
      .describe = IsGiven("describe") ? std::optional(FLAGS_describe) : std::nullopt,
      .operator_libraries = SplitList(FLAGS_load_ops, ','),
      .memory_limit = size_t{FLAGS_memory_limit} << 20,
      .net = FLAGS_net,
      .plan = FLAGS_plan,
      .init_net = FLAGS_init_net,
      .weights = FLAGS_weights,
      .allow_incomplete = FLAGS_allow_incomplete,
      .writable_places = SplitList(FLAGS_allow_writes, ','),
      .compress_weights = FLAGS_compress_weights,
      .backward = FLAGS_backward,
      .data_parallel = FLAGS_data_parallel,
      .optimize = IsGiven("opt") ? std::optional(FLAGS_opt > 0) : std::nullopt,
      .print_net = FLAGS_print_net,
      .save_net = FLAGS_save_net,
      .save_weights = FLAGS_save_weights,
      .save_inputs = FLAGS_save_inputs,
      .engine = Engine(),
      .algo = FLAGS_force_algo ? std::optional(FLAGS_algo) : std::nullopt,
      .device = ChosenDevice(),
      .allow_tf32 = FLAGS_allow_tf32,
      .precision = ChosenPrecision(),
      .inputs = SplitList(FLAGS_input, ','),
      .input_files = SplitList(FLAGS_input_file, ','),
      .input_dims = SplitList(FLAGS_input_dims, ';'),
      .input_types = SplitList(FLAGS_input_type, ';'),
      .dimensions = Dimensions(),
      .seed = FLAGS_seed,
      .warmup = Count("warmup", FLAGS_warmup, 0),
      .iterations = Count("iter", FLAGS_iter, 1),
      .per_operator = FLAGS_run_individual,
      .threads = FLAGS_threads,
      .wipe_cache = FLAGS_wipe_cache,
      .pauses = {Seconds("sleep_before_run", FLAGS_sleep_before_run),
                 Seconds("sleep_between_iteration", FLAGS_sleep_between_iteration),
                 Seconds("sleep_between_net_and_operator", FLAGS_sleep_between_net_and_operator)},
      .roofline = FLAGS_roofline,
      .sweep_threads = Sizes("sweep_threads", FLAGS_sweep_threads),
      .sweep_batch = Sizes("sweep_batch", FLAGS_sweep_batch),
      .baseline = FLAGS_baseline,
      .force_compare = FLAGS_force_compare,
      .verify = FLAGS_verify,
      .compare_precision = FLAGS_compare_precision,
      .max_error = IsGiven("max_error") ? std::optional(FLAGS_max_error) : std::nullopt,
      .outputs = SplitList(FLAGS_output, ','),
      .write_outputs =
          !FLAGS_output.empty() || !FLAGS_output_folder.empty() || IsGiven("output_format"),
      .output_folder = FLAGS_output_folder,
      .output_format = Format(),
      .json = FLAGS_json,
      .csv = FLAGS_csv,
      .trace = FLAGS_trace,
      .html = FLAGS_html,
      .top = Count("top", FLAGS_top, 0),
      .measure_memory = FLAGS_measure_memory};
}

// The flags as they are, with those of --vs on top.
std::shared_ptr<const Settings> VsSettings() {
  if (FLAGS_vs.empty()) return nullptr;
  Require(FLAGS_baseline.empty(), "--vs and --baseline cannot both be given");
  const gflags::FlagSaver saver;
  const std::string given = std::exchange(FLAGS_vs, "");
  FLAGS_save_net = FLAGS_save_weights = FLAGS_save_inputs = "";
  std::vector<std::string> words = {"benchmark_net"};
  if (given.starts_with('-')) {
    std::istringstream stream(given);
    for (std::string word; stream >> std::quoted(word);) words.push_back(word);
  } else {
    words.push_back("--net=" + given);
  }
  ReadCommandLine(words);
  Require(FLAGS_vs.empty(), "--vs cannot hold another --vs");
  return std::make_shared<const Settings>(CurrentSettings());
}

}  // namespace

std::optional<Settings> ParseFlags(int argc, char** argv) {
  ReadCommandLine({argv, argv + argc});
  if (IsGiven("help") || IsGiven("helpshort") || IsGiven("helpfull")) {
    PrintHelp();
    return std::nullopt;
  }
  if (IsGiven("version")) {
    fmt::print("benchmark_net, doppio {}\n", DOPPIO_VERSION);
    return std::nullopt;
  }
  Settings settings = CurrentSettings();
  settings.margin = Margin();
  settings.vs = FLAGS_vs;
  settings.vs_settings = VsSettings();
  CheckPrecisionComparison(settings);
  return settings;
}

}  // namespace doppio::benchmark_net
