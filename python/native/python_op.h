// The operators Python and PythonGradient, which call functions that the program has registered.
#pragma once

#include "doppio/python/native/bindings.h"

namespace doppio::python {

void BindPythonOperator(nb::module_& module);

// Whether this is one of a plan's own threads, in such a function. The thread that started the plan
// has the workspace's lock, and is waiting for this one.
inline thread_local bool on_a_plans_thread = false;

}  // namespace doppio::python
