// What the net is fed.
#include <charconv>

#include "doppio/benchmarks/benchmark_net/flags/flag.h"

FLAG(string, dim, "",
     "Sizes that the model leaves open: an ONNX model's, as in batch=8,length=64, or the widths of "
     "missing weights, as in 'conv1_w=96,fc*=512'.");
FLAG(string, input, "",
     "The blobs to feed, between commas. Without it, those that are plainly data.");
FLAG(string, input_dims, "", "Their shapes, to be filled at random: 1,3,224,224;1,3");
FLAG(string, input_type, "",
     "Their types: float, int, uint8_t, ...; one, or one each between semicolons.");
FLAG(string, input_file, "", "Or their files, between commas: .npy, BlobProto or TensorProtos.");
FLAG(uint64, seed, 0, "Seeds the random inputs and the fills.");

namespace doppio::benchmark_net {
namespace {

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

}  // namespace

void ReadInputFlags(Settings& settings) {
  RefuseWithPlan(settings, {"dim"});
  settings.dimensions = Dimensions();
  settings.input_dims = SplitList(FLAGS_input_dims, ';');
  settings.inputs = SplitList(FLAGS_input, ',');
  settings.input_types = SplitList(FLAGS_input_type, ';');
  settings.input_files = SplitList(FLAGS_input_file, ',');
  settings.seed = FLAGS_seed;
}

}  // namespace doppio::benchmark_net
