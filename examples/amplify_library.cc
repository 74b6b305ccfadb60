// The same operator as a shared library: benchmark_net --load_ops libamplify.so
#include "amplify.h"

DOPPIO_EXPORT_OPERATORS(Amplify)
