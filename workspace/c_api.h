/* doppio for C, and for languages that call C. examples/predict.c is a whole program.
 *
 * Errors: a function that fails returns a status other than DOPPIO_OK, creates nothing, and leaves
 * its objects usable. Nothing is thrown.
 *
 * Ownership: whatever a function creates, the matching doppio_*_free releases; that takes NULL too.
 * No argument is needed after the call, but for the memory of doppio_workspace_bind.
 *
 * Threads: any number may use a net, a predictor or results at once, and one at a time a workspace.
 */
#ifndef DOPPIO_WORKSPACE_C_API_H_
#define DOPPIO_WORKSPACE_C_API_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
  DOPPIO_OK = 0,
  /* A file, a net or a tensor was refused, or needs more memory than there is. */
  DOPPIO_BAD_INPUT = 1,
  /* A pointer was NULL. */
  DOPPIO_BAD_CALL = 2,
  /* The system refused something, or doppio has a fault. */
  DOPPIO_FAILED = 3
} doppio_status;

/* The message of this thread's last failure. It lasts until the next. */
const char* doppio_last_error(void);

const char* doppio_version(void);

/* As SetSeed, SetMemoryLimit and LoadOperators in C++. */
void doppio_set_seed(uint64_t seed);
void doppio_set_memory_limit(size_t bytes);
doppio_status doppio_load_operators(const char* path);

/* The numbers of TensorProto.DataType. Strings cannot cross this interface. */
enum {
  DOPPIO_FLOAT32 = 1,
  DOPPIO_INT32 = 2,
  DOPPIO_BOOL = 5,
  DOPPIO_UINT8 = 6,
  DOPPIO_INT8 = 7,
  DOPPIO_UINT16 = 8,
  DOPPIO_INT16 = 9,
  DOPPIO_INT64 = 10,
  DOPPIO_FLOAT16 = 12,
  DOPPIO_FLOAT64 = 13,
  DOPPIO_BFLOAT16 = 16
};

enum { DOPPIO_MAX_RANK = 16 };

/* Row-major elements on the CPU. It owns nothing. */
typedef struct {
  const char* name;
  int32_t type;
  int32_t rank;
  int64_t dims[DOPPIO_MAX_RANK];
  void* data;
} doppio_tensor;

/* What a model declares of an input or an output. A Caffe2 net declares only the name. */
typedef struct {
  const char* name;
  /* 0 if it is not declared. */
  int32_t type;
  /* -1 if it is not declared. */
  int32_t rank;
  /* -1 for a free dimension, which each call chooses. */
  int64_t dims[DOPPIO_MAX_RANK];
  /* Of the free dimensions. "" for one that has no name, and for a fixed one. */
  const char* dim_names[DOPPIO_MAX_RANK];
} doppio_value_info;

/* A net, from text or binary. */
typedef struct doppio_net doppio_net;
doppio_status doppio_net_read(const char* path, doppio_net** net);
doppio_status doppio_net_parse(const void* bytes, size_t size, doppio_net** net);
void doppio_net_free(doppio_net* net);

/* The outputs of one call. No later call changes them. */
typedef struct doppio_results doppio_results;
size_t doppio_results_count(const doppio_results* results);
/* NULL past the end. It lasts as long as `results`. */
const doppio_tensor* doppio_results_get(const doppio_results* results, size_t index);
void doppio_results_free(doppio_results* results);

/* Inference with fixed weights; see predictor.h. Inputs go by name, and are read where they lie. */
typedef struct doppio_predictor doppio_predictor;
doppio_status doppio_predictor_create(const doppio_net* init_net, const doppio_net* predict_net,
                                      doppio_predictor** predictor);
doppio_status doppio_predictor_from_weights(const char* path, const doppio_net* predict_net,
                                            doppio_predictor** predictor);
/* From an ONNX model. One that has weights in external files must be loaded by its path. */
doppio_status doppio_predictor_from_onnx(const char* path, doppio_predictor** predictor);
doppio_status doppio_predictor_from_onnx_bytes(const void* bytes, size_t size,
                                               doppio_predictor** predictor);
/* The same four in another precision; see docs/precision.md. `options` may be NULL. */
typedef struct {
  /* "float32", "bfloat16" or, on a GPU, "float16". NULL is "float32". */
  const char* precision;
  /* Operators that stay in float32, by name, by first output or by type. `*` matches any text. */
  const char* const* keep_float32;
  size_t keep_float32_count;
} doppio_precision_options;
doppio_status doppio_predictor_create_with(const doppio_net* init_net,
                                           const doppio_net* predict_net,
                                           const doppio_precision_options* options,
                                           doppio_predictor** predictor);
doppio_status doppio_predictor_from_weights_with(const char* path, const doppio_net* predict_net,
                                                 const doppio_precision_options* options,
                                                 doppio_predictor** predictor);
doppio_status doppio_predictor_from_onnx_with(const char* path,
                                              const doppio_precision_options* options,
                                              doppio_predictor** predictor);
doppio_status doppio_predictor_from_onnx_bytes_with(const void* bytes, size_t size,
                                                    const doppio_precision_options* options,
                                                    doppio_predictor** predictor);
/* The names in `info` last as long as the predictor. */
size_t doppio_predictor_input_count(const doppio_predictor* predictor);
doppio_status doppio_predictor_input(const doppio_predictor* predictor, size_t index,
                                     doppio_value_info* info);
size_t doppio_predictor_output_count(const doppio_predictor* predictor);
doppio_status doppio_predictor_output(const doppio_predictor* predictor, size_t index,
                                      doppio_value_info* info);
doppio_status doppio_predictor_set_threads(doppio_predictor* predictor, int threads);
doppio_status doppio_predictor_run(doppio_predictor* predictor, const doppio_tensor* inputs,
                                   size_t input_count, doppio_results** results);
/* Writes to the memory of `outputs`, which are in the net's order and need no names. */
doppio_status doppio_predictor_run_into(doppio_predictor* predictor, const doppio_tensor* inputs,
                                        size_t input_count, const doppio_tensor* outputs,
                                        size_t output_count);
void doppio_predictor_free(doppio_predictor* predictor);

/* Named tensors, and nets that run on them; see workspace.h. */
typedef struct doppio_workspace doppio_workspace;
doppio_status doppio_workspace_create(doppio_workspace** workspace);
doppio_status doppio_workspace_set_threads(doppio_workspace* workspace, int threads);
/* The first copies the tensor. With the second, nets read and write it where it lies. */
doppio_status doppio_workspace_feed(doppio_workspace* workspace, const doppio_tensor* tensor);
doppio_status doppio_workspace_bind(doppio_workspace* workspace, const doppio_tensor* tensor);
/* The elements are only to be read, and last until the blob is next written. */
doppio_status doppio_workspace_peek(doppio_workspace* workspace, const char* name,
                                    doppio_tensor* tensor);
doppio_status doppio_workspace_run_net_once(doppio_workspace* workspace, const doppio_net* net);
/* Prepares `net` to be run under `name`, in place of any other of that name. */
doppio_status doppio_workspace_create_net(doppio_workspace* workspace, const char* name,
                                          const doppio_net* net);
doppio_status doppio_workspace_run_net(doppio_workspace* workspace, const char* name);
void doppio_workspace_free(doppio_workspace* workspace);

#ifdef __cplusplus
}
#endif

#endif
