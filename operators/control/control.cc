#include "doppio/operators/control/control.h"

#include "doppio/base/text.h"
#include "doppio/operators/checks.h"
#include "doppio/runtime/cpu/threads.h"

namespace doppio::ops {
namespace {

constexpr TypeList<bool, int32_t, int64_t> kAssertedTypes;

// Copies runs of rows that come from the same input.
void ChooseRows(const Conditional::Params& params, const Buffers& io, Share share) {
  const auto* flags = io.in<uint8_t>(0);
  const int64_t columns = params.size.columns;
  const size_t row_bytes = columns * SizeOf(params.dtype);
  for (int64_t row = share.begin, end = row; row < share.end; row = end) {
    while (end < share.end && flags[end] == flags[row]) ++end;
    internal::CopyElements(params.dtype,
                           io.in<std::byte>(flags[row] != 0 ? 1 : 2) + row * row_bytes,
                           (end - row) * columns, io.out<std::byte>(0) + row * row_bytes);
  }
}

}  // namespace

void Conditional::Describe(Schema& op) {
  op.Input("condition", kBool, "[N]");
  op.Input("A", kAnyType, "[N, ...]");
  op.Input("B", kAnyType, "Like A.");
  op.Output("Y", "Like A.");
}

Conditional::Params Conditional::Infer(Specs& io) {
  const auto [flags, a, b] = io.inputs<3>();
  const int64_t rows = a.shape[a.Axis(0)];
  RequireSpec(b, a);
  RequireSpec(flags, {DType::kBool, {rows}});
  io.SetOutput(0, a.dtype, a.shape);
  return {a.dtype, {rows, a.shape.From(1).elements()}};
}

double Conditional::Bytes(const Params& params) {
  const auto row_bytes = static_cast<double>(params.size.columns * SizeOf(params.dtype));
  return static_cast<double>(params.size.rows) * (1 + 2 * row_bytes);
}

Kernel Conditional::Cpu(const Params& params, const CpuDevice&) {
  return {"rows", [params](const Buffers& io) {
            // Copying a string may throw, which a share must not.
            if (params.dtype == DType::kString)
              return ChooseRows(params, io, {0, params.size.rows, 0});
            ParallelForDynamic(params.size.rows, params.size.columns,
                               [&](Share share) { ChooseRows(params, io, share); });
          }};
}

void Assert::Describe(Schema& op) {
  op.Input("X", kAssertedTypes, "Any shape.");
  op.Arg("error_msg", error_msg, "What the error adds.");
}

Assert::Params Assert::Infer(Specs& io) const {
  const InputSpec x = io.input(0);
  return {x, std::string(x.blob), error_msg.empty() ? "" : ": " + internal::Printable(error_msg)};
}

Kernel Assert::Cpu(const Params& params, const CpuDevice&) {
  return kAssertedTypes.Visit(params.x.dtype, [&]<class T>(T) -> Kernel {
    return {"search", [params](const Buffers& io) {
              const std::span x(io.in<T>(0), params.x.shape.elements());
              const auto zero = std::ranges::find(x, T{0});
              Require(zero == x.end(), "element {} of '{}' is 0{}", zero - x.begin(), params.blob,
                      params.message);
            }};
  });
}

Kernel AlwaysFail::Cpu(const std::string& message, const CpuDevice&) {
  return {"scalar", [message](const Buffers&) { Fail("{}", internal::Printable(message)); }};
}

}  // namespace doppio::ops
