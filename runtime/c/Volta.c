/* Volta's symbols, over voltaic.h, for the one library that the program is linked with.
 * They have no way to report a failure, so that ends the program with a message. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for dladdr. */
#include "runtime/abi/voltaic_abi.h"
#include "runtime/c/voltaic.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const voltaic_library_v1_t *voltaic_query(void);

#define WEIGHTS_VARIABLE "VOLTAIC_WEIGHTS"

typedef struct {
  char weightName[32], biasName[32];
  size_t in, out;
  /* What `volta_train_get_params` lends. The weight is [in, out], the transpose of ours. */
  float *weight, *bias;
} Layer;

typedef struct {
  voltaic_state_t *state;
  int rows;
  float loss;
  /* If the model takes class numbers in place of Volta's one-hot rows. */
  int32_t *labels;
  Layer *layers;
  int layerCount;
  int hasLent;
} Trainer;

static voltaic_model_t *model;
static const voltaic_model_info_t *info;
/* Null if `volta_infer` uses the library's own weights. */
static voltaic_state_t *inferring;

static _Noreturn void stop(const char *message) {
  fprintf(stderr, "error: %s\n", message);
  exit(1);
}

static void check(voltaic_status_t status) {
  if (status != VOLTAIC_OK)
    stop(voltaic_error());
}

static void *allocate(size_t count, size_t size) {
  void *memory = calloc(count, size);
  if (!memory)
    stop("out of memory");
  return memory;
}

static int isOneMatrix(voltaic_tensors_t side) {
  return side.count == 1 && side.items[0].type == VOLTAIC_F32;
}

/* Before `main`, since the library's path may be relative to a folder that the program leaves. */
__attribute__((constructor)) static void loadModel(void) {
  Dl_info library;
  if (!dladdr(voltaic_query(), &library))
    stop("cannot find the file of the linked model");
  check(voltaic_model_load(library.dli_fname, 0, "", &model));
  check(voltaic_model_info(model, &info));
  if (!isOneMatrix(info->inputs) || !isOneMatrix(info->outputs))
    stop("Volta's functions need a model with one f32 input and one f32 output; use voltaic.h");
}

static voltaic_input_t rowsOf(voltaic_tensors_t side, int rows, const void *data) {
  return (voltaic_input_t){data, rows * side.items[0].length, side.items[0].type};
}

static void loadInferring(void) {
  const char *file = getenv(WEIGHTS_VARIABLE);
  if (file && *file)
    check(voltaic_state_from_weights(model, info->seed, file, &inferring));
  else if (!info->embeds_weights)
    stop("`volta_infer` needs weights: compile with `--weights FILE`, or set " WEIGHTS_VARIABLE);
}

/* Volta ignores both lengths, so programs pass anything for them. */
void volta_infer(const float *x, int64_t nx, float *y, int64_t ny) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  (void)nx, (void)ny;
  pthread_once(&once, loadInferring);
  const voltaic_input_t input = rowsOf(info->inputs, 1, x);
  const voltaic_output_t output = {y, info->outputs.items[0].length, VOLTAIC_F32};
  check(inferring ? voltaic_infer(inferring, 1, &input, 1, &output, 1)
                  : voltaic_predict(model, 1, &input, 1, &output, 1));
}

static void findLayers(Trainer *trainer) {
  trainer->layers = allocate(info->weights.count + 1, sizeof(Layer));
  for (;; ++trainer->layerCount) {
    Layer *layer = &trainer->layers[trainer->layerCount];
    snprintf(layer->weightName, sizeof layer->weightName, "layers.%d.weight", trainer->layerCount);
    snprintf(layer->biasName, sizeof layer->biasName, "layers.%d.bias", trainer->layerCount);
    for (size_t index = 0; index < info->weights.count; ++index) {
      const voltaic_tensor_t *weight = &info->weights.items[index];
      if (weight->rank == 2 && strcmp(weight->name, layer->weightName) == 0) {
        layer->out = weight->shape[0];
        layer->in = weight->shape[1];
      }
    }
    if (layer->in == 0)
      return;
  }
}

static Trainer *trainerOf(void *handle) {
  if (!handle)
    stop("the handle of `volta_train_init` is null");
  return handle;
}

static void transpose(const float *from, size_t rows, size_t columns, float *to) {
  for (size_t row = 0; row < rows; ++row)
    for (size_t column = 0; column < columns; ++column)
      to[column * rows + row] = from[row * columns + column];
}

/* In Volta a lent pointer shows every later change. */
static void updateLent(Trainer *trainer) {
  for (int index = 0; trainer->hasLent && index < trainer->layerCount; ++index) {
    Layer *layer = &trainer->layers[index];
    const size_t length = layer->in * layer->out;
    if (!layer->weight) {
      layer->weight = allocate(length, sizeof(float));
      layer->bias = allocate(layer->out, sizeof(float));
    }
    float *ours = allocate(length, sizeof(float));
    check(voltaic_get_weight(trainer->state, layer->weightName,
                             (voltaic_output_t){ours, length, VOLTAIC_F32}));
    transpose(ours, layer->out, layer->in, layer->weight);
    free(ours);
    check(voltaic_get_weight(trainer->state, layer->biasName,
                             (voltaic_output_t){layer->bias, layer->out, VOLTAIC_F32}));
  }
}

void *volta_train_init(int rows) {
  if (info->batch == 0)
    stop("the model can only infer, because its script has no `train` for it");
  if (rows < 1 || rows > info->batch) {
    fprintf(stderr,
            "error: `volta_train_init` takes from 1 to %lld rows, not %d; compile with "
            "`--set train.batch=N` for more\n",
            (long long)info->batch, rows);
    exit(1);
  }
  Trainer *trainer = allocate(1, sizeof(Trainer));
  trainer->rows = rows;
  check(voltaic_state_create(model, info->seed, &trainer->state));
  if (info->targets.items[0].type == VOLTAIC_I32 && info->targets.items[0].rank == 0)
    trainer->labels = allocate(rows, sizeof(int32_t));
  else if (!isOneMatrix(info->targets))
    stop("Volta's functions need f32 targets, or one label for each row; use voltaic.h");
  findLayers(trainer);
  return trainer;
}

void volta_train_load_pretrained(void *handle) {
  Trainer *trainer = trainerOf(handle);
  const char *file = getenv(WEIGHTS_VARIABLE);
  if (!file || !*file)
    stop("`volta_train_load_pretrained` needs the weights' file in " WEIGHTS_VARIABLE);
  voltaic_state_free(trainer->state);
  check(voltaic_state_from_weights(model, info->seed, file, &trainer->state));
  updateLent(trainer);
}

static int32_t labelOf(const float *row, size_t classes) {
  size_t ones = 0, zeros = 0, label = 0;
  for (size_t index = 0; index < classes; ++index) {
    zeros += row[index] == 0;
    ones += row[index] == 1;
    label = row[index] == 1 ? index : label;
  }
  if (ones != 1 || zeros != classes - 1)
    stop("the model is trained on labels, so each row of `y` must be one-hot");
  return (int32_t)label;
}

void volta_train_step(void *handle, const float *x, const float *y, float rate) {
  Trainer *trainer = trainerOf(handle);
  const size_t classes = info->outputs.items[0].length;
  const void *targets = y && trainer->labels ? (const void *)trainer->labels : y;
  for (int row = 0; targets != y && row < trainer->rows; ++row)
    trainer->labels[row] = labelOf(y + row * classes, classes);
  const voltaic_input_t input = rowsOf(info->inputs, trainer->rows, x);
  check(voltaic_set_lr(trainer->state, rate));
  check(voltaic_step(trainer->state, trainer->rows, &input, 1,
                     rowsOf(info->targets, trainer->rows, targets)));

  const voltaic_state_info_t *progress;
  check(voltaic_state_info(trainer->state, &progress));
  for (size_t index = 0; index < progress->metric_count; ++index)
    if (strcmp(progress->metrics[index].name, "loss") == 0)
      trainer->loss = (float)progress->metrics[index].value;
  updateLent(trainer);
}

float volta_train_loss(void *handle) { return trainerOf(handle)->loss; }

void volta_train_set_params(void *handle, int index, const float *w, const float *b) {
  Trainer *trainer = trainerOf(handle);
  if (index < 0 || index >= trainer->layerCount)
    return;
  if (!w)
    stop("the weights for `volta_train_set_params` are null");
  const Layer *layer = &trainer->layers[index];
  const size_t length = layer->in * layer->out;
  float *ours = allocate(length, sizeof(float));
  transpose(w, layer->in, layer->out, ours);
  check(voltaic_set_weight(trainer->state, layer->weightName,
                           (voltaic_input_t){ours, length, VOLTAIC_F32}));
  free(ours);
  check(voltaic_set_weight(trainer->state, layer->biasName,
                           (voltaic_input_t){b, layer->out, VOLTAIC_F32}));
  updateLent(trainer);
}

void volta_train_get_params(void *handle, float **ws, float **bs) {
  Trainer *trainer = trainerOf(handle);
  if (!ws || !bs)
    stop("an array for `volta_train_get_params` is null");
  if (!trainer->hasLent) {
    trainer->hasLent = 1;
    updateLent(trainer);
  }
  for (int index = 0; index < trainer->layerCount; ++index) {
    ws[index] = trainer->layers[index].weight;
    bs[index] = trainer->layers[index].bias;
  }
}

void volta_train_free(void *handle) {
  Trainer *trainer = handle;
  if (!trainer)
    return;
  for (int index = 0; index < trainer->layerCount; ++index) {
    free(trainer->layers[index].weight);
    free(trainer->layers[index].bias);
  }
  voltaic_state_free(trainer->state);
  free(trainer->layers);
  free(trainer->labels);
  free(trainer);
}
