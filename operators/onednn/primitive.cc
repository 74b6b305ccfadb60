#include "doppio/operators/onednn/primitive.h"

#include <array>

namespace doppio::ops::onednn {
namespace {

// A stream serves one thread at a time.
dnnl::stream& Stream() {
  thread_local dnnl::stream stream(Engine());
  return stream;
}

// The arguments of one call.
class Call {
 public:
  void Bind(int role, const Desc& desc, const void* data) {
    // oneDNN has no read-only memory objects, but does not write to its inputs.
    memories_[count_] = dnnl::memory(desc, Engine(), const_cast<void*>(data));
    args_[count_] = {role, memories_[count_].get()};
    ++count_;
  }

  void Execute(const dnnl::primitive& primitive) const {
    dnnl::error::wrap_c_api(
        dnnl_primitive_execute(primitive.get(), Stream().get(), count_, args_.data()),
        "oneDNN could not execute a primitive");
    Stream().wait();
  }

 private:
  static constexpr size_t kMaxArguments = 2 * Chain::kMaxSlots + 1;

  std::array<dnnl::memory, kMaxArguments> memories_;
  std::array<dnnl_exec_arg_t, kMaxArguments> args_;
  int count_ = 0;
};

// "brgconv:avx512_core" becomes "oneDNN brgconv"; the profile names the instruction set once.
std::string KernelName(const std::string& implementation) {
  const size_t begin = implementation.starts_with("x64:") ? 4 : 0;
  return "oneDNN " + implementation.substr(begin, implementation.find(':', begin) - begin);
}

}  // namespace

const dnnl::engine& Engine() {
  static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  return engine;
}

dnnl::primitive_attr Attributes() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);
  return attributes;
}

Desc Strided(const Dims& dims, const Dims& strides) {
  return {dims, dnnl::memory::data_type::f32, strides};
}

Desc AnyLayout(const Dims& dims) {
  return {dims, dnnl::memory::data_type::f32, dnnl::memory::format_tag::any};
}

Kernel PreparePrimitive(const dnnl::primitive_desc_base& chosen, std::vector<Argument> inputs,
                        std::vector<Argument> outputs) {
  const Desc scratch = chosen.scratchpad_desc();
  const size_t scratch_bytes = scratch.get_size();
  const auto run = [primitive = dnnl::primitive(chosen.get()), inputs = std::move(inputs),
                    outputs = std::move(outputs), scratch, scratch_bytes](const Buffers& io) {
    Call call;
    for (size_t i = 0; i < inputs.size(); ++i)
      call.Bind(inputs[i].role, inputs[i].desc, io.inputs[i]);
    for (size_t i = 0; i < outputs.size(); ++i) {
      call.Bind(outputs[i].role, outputs[i].desc, io.outputs[i]);
    }
    if (scratch_bytes > 0) call.Bind(DNNL_ARG_SCRATCHPAD, scratch, io.scratch);
    call.Execute(primitive);
  };
  return {KernelName(chosen.impl_info_str()), run, scratch_bytes};
}

Kernel PrepareReorder(const Desc& from, const Desc& to) {
  return PreparePrimitive(dnnl::reorder::primitive_desc(Engine(), from, Engine(), to, Attributes()),
                          {{DNNL_ARG_FROM, from}}, {{DNNL_ARG_TO, to}});
}

}  // namespace doppio::ops::onednn
