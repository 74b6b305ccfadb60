/* Runs a model from C: predict init_net.pb predict_net.pb INPUT VALUE...
 * The values are one row of the input. */
#include <stdio.h>
#include <stdlib.h>

#include "doppio/workspace/c_api.h"

static void check(doppio_status status) {
  if (status == DOPPIO_OK) return;
  fprintf(stderr, "error: %s\n", doppio_last_error());
  exit(1);
}

static void print(const doppio_tensor* tensor) {
  int64_t count = 1;
  for (int axis = 0; axis < tensor->rank; ++axis) count *= tensor->dims[axis];
  printf("%s:", tensor->name);
  if (tensor->type == DOPPIO_FLOAT32) {
    for (int64_t i = 0; i < count; ++i) printf(" %g", ((const float*)tensor->data)[i]);
  }
  printf("\n");
}

int main(int argc, char** argv) {
  if (argc < 5) {
    fprintf(stderr, "usage: predict INIT_NET PREDICT_NET INPUT VALUE...\n");
    return 1;
  }
  doppio_net *init_net, *predict_net;
  doppio_predictor* predictor;
  check(doppio_net_read(argv[1], &init_net));
  check(doppio_net_read(argv[2], &predict_net));
  check(doppio_predictor_create(init_net, predict_net, &predictor));
  doppio_net_free(init_net);
  doppio_net_free(predict_net);

  float row[argc - 4];
  for (int i = 4; i < argc; ++i) row[i - 4] = strtof(argv[i], NULL);
  const doppio_tensor input = {argv[3], DOPPIO_FLOAT32, 2, {1, argc - 4}, row};
  doppio_results* results;
  check(doppio_predictor_run(predictor, &input, 1, &results));
  for (size_t i = 0; i < doppio_results_count(results); ++i) print(doppio_results_get(results, i));

  doppio_results_free(results);
  doppio_predictor_free(predictor);
  return 0;
}
