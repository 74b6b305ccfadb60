#include "doppio/workspace/c_api.h"

#include <cxxabi.h>

#include "doppio/base/safepoint.h"
#include "doppio/compiler/passes/precision.h"
#include "doppio/runtime/net/random_seed.h"
#include "doppio/workspace/operators.h"
#include "doppio/workspace/predictor.h"
#include "doppio/workspace/workspace.h"

struct doppio_net {
  doppio::NetDef def;
};
struct doppio_predictor : doppio::Predictor {};
struct doppio_workspace : doppio::Workspace {};
struct doppio_results {
  std::vector<std::string> names;
  std::vector<doppio::Tensor> values;
  std::vector<doppio_tensor> tensors;
};

namespace doppio::c_api {
namespace {

static_assert(DOPPIO_MAX_RANK == Shape::kMaxRank);

// Of a fixed size, so that reporting an error cannot fail.
thread_local std::array<char, 2048> last_error;

struct NullPointer : std::invalid_argument {
  explicit NullPointer(const std::string& what) : invalid_argument(what + " is NULL") {}
};

template <class T>
T* NonNull(T* pointer, const char* what) {
  if (pointer == nullptr) throw NullPointer(what);
  return pointer;
}

doppio_status Failure(doppio_status status, const char* message) {
  std::snprintf(last_error.data(), last_error.size(), "%s", message);
  return status;
}

template <class Action>
doppio_status CatchErrors(const Action& action) try {
  const internal::LibraryCall call;
  action();
  return DOPPIO_OK;
} catch (const Error& error) {
  return Failure(DOPPIO_BAD_INPUT, error.what());
} catch (const NullPointer& error) {
  return Failure(DOPPIO_BAD_CALL, error.what());
} catch (const std::exception& error) {
  return Failure(DOPPIO_FAILED, error.what());
} catch (const abi::__forced_unwind&) {
  throw;  // The thread is being cancelled.
} catch (...) {
  return Failure(DOPPIO_FAILED, "an unknown exception");
}

template <class T, class Make>
doppio_status Create(T** result, const Make& make) {
  return CatchErrors([&] {
    *NonNull(result, "the place for the result") = nullptr;
    *result = new T{make()};
  });
}

MutableTensorView ViewOf(const doppio_tensor& tensor) {
  const DType dtype = internal::DTypeFromNumber(tensor.type);
  Require(dtype != DType::kString, "strings cannot cross the C interface");
  Require(tensor.rank >= 0 && tensor.rank <= DOPPIO_MAX_RANK, "a rank is {}, but must be 0 to {}",
          tensor.rank, Shape::kMaxRank);
  return {{dtype, Shape(std::span(tensor.dims, tensor.rank))}, tensor.data};
}

doppio_tensor ToCTensor(const char* name, const Tensor& value) {
  Require(!value.spec().cpu_only(),
          "'{}' is {}, but strings and objects cannot cross the C interface", name, value.spec());
  Require(!IsQuantized(value.dtype()),
          "'{}' is {}, but a quantised tensor cannot cross the C interface; add an Int8Dequantize",
          name, value.spec());
  doppio_tensor tensor = {.name = name,
                          .type = static_cast<int32_t>(value.dtype()),
                          .rank = value.shape().rank(),
                          .data = const_cast<void*>(value.data())};
  std::copy(value.shape().begin(), value.shape().end(), tensor.dims);
  return tensor;
}

doppio_value_info ToCInfo(const std::vector<ValueInfo>& infos, size_t index) {
  Require(index < infos.size(), "the index is {}, but there are only {}", index, infos.size());
  const auto& [name, dtype, shape] = infos[index];
  doppio_value_info info = {.name = name.c_str(), .type = static_cast<int32_t>(dtype), .rank = -1};
  if (!shape) return info;
  Require(shape->size() <= DOPPIO_MAX_RANK, "'{}' has {} dimensions, but the limit is {}", name,
          shape->size(), Shape::kMaxRank);
  info.rank = static_cast<int32_t>(shape->size());
  for (int axis = 0; axis < info.rank; ++axis) {
    const ValueInfo::Dimension& dim = (*shape)[axis];
    info.dims[axis] = dim.size.value_or(-1);
    info.dim_names[axis] = dim.size ? "" : dim.name.c_str();
  }
  return info;
}

std::span<const doppio_tensor> ListOf(const doppio_tensor* tensors, size_t count) {
  return {count > 0 ? NonNull(tensors, "a list of tensors") : nullptr, count};
}

const char* NameOf(const doppio_tensor* tensor) {
  return NonNull(NonNull(tensor, "the tensor")->name, "a tensor's name");
}

std::map<std::string, TensorView> InputsOf(const doppio_tensor* tensors, size_t count) {
  std::map<std::string, TensorView> inputs;
  for (const doppio_tensor& tensor : ListOf(tensors, count)) {
    const bool added = inputs.try_emplace(NameOf(&tensor), ViewOf(tensor).spec, tensor.data).second;
    Require(added, "the input '{}' is given twice", tensor.name);
  }
  return inputs;
}

PrecisionOptions PrecisionOf(const doppio_precision_options* given) {
  PrecisionOptions options;
  if (given == nullptr) return options;
  if (given->precision != nullptr) options.precision = internal::ParsePrecision(given->precision);
  for (size_t i = 0; i < given->keep_float32_count; ++i) {
    options.keep_float32.emplace_back(
        NonNull(NonNull(given->keep_float32, "keep_float32")[i], "an entry of keep_float32"));
  }
  return options;
}

}  // namespace

extern "C" {

const char* doppio_last_error() { return last_error.data(); }
const char* doppio_version() { return DOPPIO_VERSION; }
void doppio_set_seed(uint64_t seed) { SetSeed(seed); }
void doppio_set_memory_limit(size_t bytes) { SetMemoryLimit(bytes); }

doppio_status doppio_load_operators(const char* path) {
  return CatchErrors([&] { LoadOperators(NonNull(path, "the path")); });
}

doppio_status doppio_net_read(const char* path, doppio_net** net) {
  return Create(net, [&] { return ReadNet(NonNull(path, "the path")); });
}

doppio_status doppio_net_parse(const void* bytes, size_t size, doppio_net** net) {
  return Create(net, [&] {
    return ParseNet({static_cast<const char*>(NonNull(bytes, "the text")), size});
  });
}

void doppio_net_free(doppio_net* net) { delete net; }

size_t doppio_results_count(const doppio_results* results) {
  return results != nullptr ? results->tensors.size() : 0;
}

const doppio_tensor* doppio_results_get(const doppio_results* results, size_t index) {
  return index < doppio_results_count(results) ? &results->tensors[index] : nullptr;
}

void doppio_results_free(doppio_results* results) { delete results; }

doppio_status doppio_predictor_create(const doppio_net* init_net, const doppio_net* predict_net,
                                      doppio_predictor** predictor) {
  return doppio_predictor_create_with(init_net, predict_net, nullptr, predictor);
}

doppio_status doppio_predictor_create_with(const doppio_net* init_net,
                                           const doppio_net* predict_net,
                                           const doppio_precision_options* options,
                                           doppio_predictor** predictor) {
  return Create(predictor, [&] {
    return Predictor(NonNull(init_net, "the init net")->def, NonNull(predict_net, "the net")->def,
                     PrecisionOf(options));
  });
}

doppio_status doppio_predictor_from_weights(const char* path, const doppio_net* predict_net,
                                            doppio_predictor** predictor) {
  return doppio_predictor_from_weights_with(path, predict_net, nullptr, predictor);
}

doppio_status doppio_predictor_from_weights_with(const char* path, const doppio_net* predict_net,
                                                 const doppio_precision_options* options,
                                                 doppio_predictor** predictor) {
  return Create(predictor, [&] {
    return Predictor::FromWeights(NonNull(path, "the path"), NonNull(predict_net, "the net")->def,
                                  PrecisionOf(options));
  });
}

doppio_status doppio_predictor_from_onnx(const char* path, doppio_predictor** predictor) {
  return doppio_predictor_from_onnx_with(path, nullptr, predictor);
}

doppio_status doppio_predictor_from_onnx_with(const char* path,
                                              const doppio_precision_options* options,
                                              doppio_predictor** predictor) {
  return Create(predictor, [&] {
    return Predictor::FromOnnx(NonNull(path, "the path"), PrecisionOf(options));
  });
}

doppio_status doppio_predictor_from_onnx_bytes(const void* bytes, size_t size,
                                               doppio_predictor** predictor) {
  return doppio_predictor_from_onnx_bytes_with(bytes, size, nullptr, predictor);
}

doppio_status doppio_predictor_from_onnx_bytes_with(const void* bytes, size_t size,
                                                    const doppio_precision_options* options,
                                                    doppio_predictor** predictor) {
  return Create(predictor, [&] {
    return Predictor(ParseOnnx({static_cast<const char*>(NonNull(bytes, "the model")), size}),
                     PrecisionOf(options));
  });
}

size_t doppio_predictor_input_count(const doppio_predictor* predictor) {
  return predictor != nullptr ? predictor->inputs().size() : 0;
}

doppio_status doppio_predictor_input(const doppio_predictor* predictor, size_t index,
                                     doppio_value_info* info) {
  return CatchErrors([&] {
    *NonNull(info, "the info") = ToCInfo(NonNull(predictor, "the predictor")->inputs(), index);
  });
}

size_t doppio_predictor_output_count(const doppio_predictor* predictor) {
  return predictor != nullptr ? predictor->outputs().size() : 0;
}

doppio_status doppio_predictor_output(const doppio_predictor* predictor, size_t index,
                                      doppio_value_info* info) {
  return CatchErrors([&] {
    *NonNull(info, "the info") = ToCInfo(NonNull(predictor, "the predictor")->outputs(), index);
  });
}

doppio_status doppio_predictor_set_threads(doppio_predictor* predictor, int threads) {
  return CatchErrors([&] { NonNull(predictor, "the predictor")->SetThreads(threads); });
}

doppio_status doppio_predictor_run(doppio_predictor* predictor, const doppio_tensor* inputs,
                                   size_t input_count, doppio_results** results) {
  return Create(results, [&] {
    std::map<std::string, Tensor> borrowed;
    for (const auto& [name, view] : InputsOf(inputs, input_count))
      borrowed[name] = internal::Borrowed(view, name);
    doppio_results made = {NonNull(predictor, "the predictor")->output_names(),
                           predictor->RunByName(borrowed)};
    for (size_t i = 0; i < made.values.size(); ++i)
      made.tensors.push_back(ToCTensor(made.names[i].c_str(), made.values[i]));
    return made;
  });
}

doppio_status doppio_predictor_run_into(doppio_predictor* predictor, const doppio_tensor* inputs,
                                        size_t input_count, const doppio_tensor* outputs,
                                        size_t output_count) {
  return CatchErrors([&] {
    std::vector<MutableTensorView> into;
    for (const doppio_tensor& output : ListOf(outputs, output_count))
      into.push_back(ViewOf(output));
    NonNull(predictor, "the predictor")->RunInto(InputsOf(inputs, input_count), into);
  });
}

void doppio_predictor_free(doppio_predictor* predictor) { delete predictor; }

doppio_status doppio_workspace_create(doppio_workspace** workspace) {
  return Create(workspace, [] { return Workspace(); });
}

doppio_status doppio_workspace_set_threads(doppio_workspace* workspace, int threads) {
  return CatchErrors([&] { NonNull(workspace, "the workspace")->SetThreads(threads); });
}

doppio_status doppio_workspace_feed(doppio_workspace* workspace, const doppio_tensor* tensor) {
  return CatchErrors([&] {
    const char* name = NameOf(tensor);
    const Tensor value = internal::Borrowed(ViewOf(*tensor), name);
    NonNull(workspace, "the workspace")->FeedBlob(name, value);
  });
}

doppio_status doppio_workspace_bind(doppio_workspace* workspace, const doppio_tensor* tensor) {
  return CatchErrors([&] {
    const char* name = NameOf(tensor);
    NonNull(workspace, "the workspace")->BindBlob(name, ViewOf(*tensor));
  });
}

doppio_status doppio_workspace_peek(doppio_workspace* workspace, const char* name,
                                    doppio_tensor* tensor) {
  return CatchErrors([&] {
    *NonNull(tensor, "the tensor") =
        ToCTensor(name, NonNull(workspace, "the workspace")->PeekBlob(NonNull(name, "the name")));
  });
}

doppio_status doppio_workspace_run_net_once(doppio_workspace* workspace, const doppio_net* net) {
  return CatchErrors(
      [&] { NonNull(workspace, "the workspace")->RunNetOnce(NonNull(net, "the net")->def); });
}

doppio_status doppio_workspace_create_net(doppio_workspace* workspace, const char* name,
                                          const doppio_net* net) {
  return CatchErrors([&] {
    NetDef named = NonNull(net, "the net")->def;
    named.set_name(NonNull(name, "the name"));
    NonNull(workspace, "the workspace")->CreateNet(named, /*overwrite=*/true);
  });
}

doppio_status doppio_workspace_run_net(doppio_workspace* workspace, const char* name) {
  return CatchErrors(
      [&] { NonNull(workspace, "the workspace")->RunNet(NonNull(name, "the name")); });
}

void doppio_workspace_free(doppio_workspace* workspace) { delete workspace; }

}  // extern "C"
}  // namespace doppio::c_api
