// oneDNN's primitives as kernels. The differences between its versions 2 and 3 end here.
#pragma once

#include <oneapi/dnnl/dnnl.hpp>
#include <vector>

#include "doppio/operators/common/chain.h"

namespace doppio::ops::onednn {

using Dims = dnnl::memory::dims;
using Desc = dnnl::memory::desc;

const dnnl::engine& Engine();

// Scratch memory comes from the run, which makes a primitive re-entrant; float32 stays float32.
dnnl::primitive_attr Attributes();

// float32, with these strides.
Desc Strided(const Dims& dims, const Dims& strides);

// float32, in whichever layout the primitive is fastest with.
Desc AnyLayout(const Dims& dims);

// `args` are those of the primitive's descriptor.
template <class Primitive, class... Args>
typename Primitive::primitive_desc Choose(const Args&... args) {
#if DNNL_VERSION_MAJOR >= 3
  return {Engine(), args..., Attributes()};
#else
  return {typename Primitive::desc(args...), Attributes(), Engine()};
#endif
}

template <class Primitive, class Forward, class... Args>
typename Primitive::primitive_desc ChooseBackward(const Forward& forward, const Args&... args) {
#if DNNL_VERSION_MAJOR >= 3
  return {Engine(), args..., forward, Attributes()};
#else
  return {typename Primitive::desc(args...), Attributes(), Engine(), forward};
#endif
}

struct Argument {
  int role;  // DNNL_ARG_SRC and so on.
  Desc desc;
};

// The kernel's inputs and outputs are the arguments, in the order given.
Kernel PreparePrimitive(const dnnl::primitive_desc_base& chosen, std::vector<Argument> inputs,
                        std::vector<Argument> outputs);

// (from) -> (to)
Kernel PrepareReorder(const Desc& from, const Desc& to);

}  // namespace doppio::ops::onednn
