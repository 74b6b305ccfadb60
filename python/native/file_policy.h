// Which files the nets of Python's workspaces may touch.
#pragma once

#include <nanobind/nanobind.h>

#include "doppio/workspace/workspace.h"

namespace doppio::python {

// With `absolute_path: 1` they read any file, but outside the root folder they write only where the
// script has said so through _native.allow_writes.
void ApplyFilePolicy(Workspace& workspace);

void BindFilePolicy(nanobind::module_& module);

}  // namespace doppio::python
