/* Trains and runs a library made by `voltaic compile`. docs/guide/c.md is the guide.
 *
 * Every function that can fail returns a status, and `voltaic_error` then has the message. Any
 * thread may call any function; calls on one model and its states run one at a time. */
#ifndef VOLTAIC_H
#define VOLTAIC_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The major version is the soname's. A minor version only adds functions, statuses, and fields at
 * the end of the two `info` structures. */
#define VOLTAIC_API_MAJOR 1
#define VOLTAIC_API_MINOR 3

typedef enum voltaic_status_t {
  VOLTAIC_OK = 0,
  /* A null pointer, a wrong length or type, an unknown name, or a value out of range. */
  VOLTAIC_BAD_ARGUMENT = 1,
  /* A file cannot be read or written, is damaged, or does not fit the model or this machine. */
  VOLTAIC_BAD_FILE = 2,
  /* The model was not compiled for that. */
  VOLTAIC_UNSUPPORTED = 3,
  /* The state is spoilt, or lacks weights or the statistics of `standardize`. */
  VOLTAIC_BAD_STATE = 4,
  /* The model met an index out of range. In a step, this spoils the state. */
  VOLTAIC_BAD_INDEX = 5,
  /* A step made a NaN or an infinity, which spoils the state. */
  VOLTAIC_NON_FINITE = 6,
  VOLTAIC_OUT_OF_MEMORY = 7,
  /* The GPU is absent or unfit, or has failed. */
  VOLTAIC_DEVICE_ERROR = 8,
  VOLTAIC_INTERNAL_ERROR = 9
} voltaic_status_t;

/* Every element takes four bytes. A bool is 0 or 1. */
typedef enum voltaic_type_t { VOLTAIC_F32 = 0, VOLTAIC_I32 = 1, VOLTAIC_BOOL = 2 } voltaic_type_t;

typedef struct voltaic_model_t voltaic_model_t;
/* Weights, model state, optimizer state, key and step count. */
typedef struct voltaic_state_t voltaic_state_t;

/* The caller's dense row-major memory, used only during a call. `length` counts elements. */
typedef struct voltaic_input_t {
  const void *data;
  size_t length;
  voltaic_type_t type;
} voltaic_input_t;

typedef struct voltaic_output_t {
  void *data;
  size_t length;
  voltaic_type_t type;
} voltaic_output_t;

typedef struct voltaic_tensor_t {
  const char *name;
  voltaic_type_t type;
  size_t rank;
  const int64_t *shape;
  /* The product of the shape. */
  size_t length;
} voltaic_tensor_t;

typedef struct voltaic_tensors_t {
  const voltaic_tensor_t *items;
  size_t count;
} voltaic_tensors_t;

typedef struct voltaic_model_info_t {
  const char *name;
  /* Equals GRAPH_HASH in the library's own header. */
  const char *graph_hash;
  /* `CPU`, or the card's name. */
  const char *device;
  /* Of one row: the arguments of `forward`, the target if the model trains, and the results. */
  voltaic_tensors_t inputs, targets, outputs;
  /* Whole, with the model's `state` variables, in the order of their names. */
  voltaic_tensors_t weights;
  /* The most rows of a step, or 0 if the model does not train. */
  int64_t batch;
  /* The rows that inference computes at once. */
  int64_t infer_batch;
  /* From the script. One of `epochs` and `steps` is -1. */
  int64_t seed, epochs, steps;
  /* Not 0 if a short batch cannot be padded, so that a step takes `batch` or `short_batch` rows. */
  int whole_batches;
  /* Not 0 if it was compiled with `--weights`, for `voltaic_predict`. */
  int embeds_weights;
  /* Not 0 if the script has `standardize`, `shuffle`, `val_split` and `early_stopping`. The last
   * three are the caller's to carry out. */
  int standardizes, shuffles, validates, stops_early;
  /* Not 0 if the script leaves out each epoch's short last batch. */
  int drops_last;
  /* The size of the last batch of the script's data if a step has code for just that, or else 0. */
  int64_t short_batch;
  /* `int8` if a training step multiplies in that, and otherwise `fp32`. */
  const char *precision;
} voltaic_model_info_t;

typedef struct voltaic_metric_t {
  const char *name;
  /* `sum / weight`, so means add up over calls. If `weight` is 0 it is no mean, such as `lr`. */
  double value, sum, weight;
} voltaic_metric_t;

typedef struct voltaic_state_info_t {
  int64_t seed;
  /* The steps taken, and how many of them `on_nonfinite skip` has skipped. */
  int64_t step, skipped_steps;
  /* What a schedule is told. */
  int64_t total_steps, steps_per_epoch;
  /* 0 if a schedule takes its place. */
  float lr;
  /* Of the latest step or evaluation. */
  const voltaic_metric_t *metrics;
  size_t metric_count;
  /* Not 0 if it is known how the inputs are scaled: they have been measured, or the weights were
   * trained with or without `standardize`. */
  int knows_scale;
} voltaic_state_info_t;

/* ---- The library ---- */

/* The loaded library's VOLTAIC_API_MINOR. */
int voltaic_api_minor(void);
/* Voltaic's release, such as `0.3.0`. */
const char *voltaic_version(void);
/* The message of this thread's latest failure, valid until its next. Never null. */
const char *voltaic_error(void);

/* ---- Models ---- */

/* `threads` 0 means the physical cores. `device` is `cpu`, `cuda` or `auto`, or empty for the
 * script's. On failure this and the other functions that make something set it to null. */
voltaic_status_t voltaic_model_load(const char *path, int threads, const char *device,
                                    voltaic_model_t **model);
/* Takes null too. The model's states stay valid. */
void voltaic_model_free(voltaic_model_t *model);
/* Valid until the model is freed. */
voltaic_status_t voltaic_model_info(const voltaic_model_t *model,
                                    const voltaic_model_info_t **info);

/* ---- States ---- */

/* At step 0, with the weights that the script loads, and the others drawn from the seed. If some
 * of the former cannot be had, the state serves only once `voltaic_set_weight` has set each. */
voltaic_status_t voltaic_state_create(const voltaic_model_t *model, int64_t seed,
                                      voltaic_state_t **state);
/* At step 0, with the weights and statistics in any file that `--weights` takes. */
voltaic_status_t voltaic_state_from_weights(const voltaic_model_t *model, int64_t seed,
                                            const char *path, voltaic_state_t **state);
/* From a checkpoint of `voltaic_state_save`, or of a run of the same script. */
voltaic_status_t voltaic_state_restore(const voltaic_model_t *model, const char *path,
                                       voltaic_state_t **state);
voltaic_status_t voltaic_state_copy(const voltaic_state_t *state, voltaic_state_t **copy);
/* Takes null too. */
void voltaic_state_free(voltaic_state_t *state);
/* Valid until the state is freed. Later calls on the state update it, and move its `metrics`. */
voltaic_status_t voltaic_state_info(const voltaic_state_t *state,
                                    const voltaic_state_info_t **info);

/* Write atomically: a checkpoint of everything, and safetensors of the weights and statistics. */
voltaic_status_t voltaic_state_save(voltaic_state_t *state, const char *path);
voltaic_status_t voltaic_save_weights(voltaic_state_t *state, const char *path);

voltaic_status_t voltaic_get_weight(voltaic_state_t *state, const char *name,
                                    voltaic_output_t values);
voltaic_status_t voltaic_set_weight(voltaic_state_t *state, const char *name,
                                    voltaic_input_t values);

#define VOLTAIC_FINGERPRINT_SIZE 65
/* What the command line prints for these weights: 64 hexadecimal digits, and a null. */
voltaic_status_t voltaic_fingerprint(voltaic_state_t *state, char *text, size_t size);

/* For a constant `lr`. */
voltaic_status_t voltaic_set_lr(voltaic_state_t *state, float lr);
/* For a schedule. At first they are what the script's own dataset and length give. */
voltaic_status_t voltaic_set_length(voltaic_state_t *state, int64_t total_steps,
                                    int64_t steps_per_epoch);
/* For `standardize`: gives the state the statistics of these inputs, the training rows. */
voltaic_status_t voltaic_measure_inputs(voltaic_state_t *state, int64_t rows,
                                        const voltaic_input_t *inputs, size_t input_count);

/* ---- Batches. Inputs are given raw: the runtime standardizes them. ---- */

/* One update in place, on 1 to `batch` rows. The metrics are from before the update. */
voltaic_status_t voltaic_step(voltaic_state_t *state, int64_t rows, const voltaic_input_t *inputs,
                              size_t input_count, voltaic_input_t target);
/* The metrics of any number of rows. */
voltaic_status_t voltaic_evaluate(voltaic_state_t *state, int64_t rows,
                                  const voltaic_input_t *inputs, size_t input_count,
                                  voltaic_input_t target);
/* The predictions for any number of rows. */
voltaic_status_t voltaic_infer(voltaic_state_t *state, int64_t rows, const voltaic_input_t *inputs,
                               size_t input_count, const voltaic_output_t *outputs,
                               size_t output_count);

/* The same with the weights that `compile --weights` has put into the library. */
voltaic_status_t voltaic_predict(const voltaic_model_t *model, int64_t rows,
                                 const voltaic_input_t *inputs, size_t input_count,
                                 const voltaic_output_t *outputs, size_t output_count);

/* Since 1.2: makes the state draw its batches from `rows` rows as a run does, and sets its
 * `steps_per_epoch` to match. Copies of the state do the same, but a checkpoint does not keep it.
 */
voltaic_status_t voltaic_set_rows(voltaic_state_t *state, int64_t rows, int shuffle);
/* Since 1.2: writes the indices of the rows for the state's next step, and their count. `indices`
 * must have room for `batch` of them. */
voltaic_status_t voltaic_next_batch(voltaic_state_t *state, uint32_t *indices, size_t *count);

/* The order in which `shuffle` takes `rows` rows in an epoch, counted from 0. */
voltaic_status_t voltaic_shuffle(int64_t seed, int64_t epoch, uint32_t *order, size_t rows);

#ifdef __cplusplus
}
#endif

#endif
