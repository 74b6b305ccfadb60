// Every loop body: a struct that is called with the Arrays and a position, on any device. It does
// one element's or one row's work, and may return a Verdict.
#pragma once

#include "doppio/operators/elementwise/bodies.h"
#include "doppio/operators/index/bodies.h"
#include "doppio/operators/loss/bodies.h"
#include "doppio/operators/movement/bodies.h"
#include "doppio/operators/optimizer/bodies.h"
#include "doppio/operators/reduce/bodies.h"

namespace doppio::ops {

using Body = decltype(body::kElementwise + body::kIndexing + body::kLosses + body::kMovement +
                      body::kRates + body::kReductions)::Variant;

template <class B>
constexpr bool kChecks = !std::is_void_v<std::invoke_result_t<B, Arrays, int64_t>>;

}  // namespace doppio::ops
