/* api DEVICE: trains net.so on the rows of api.test, and prints what each mistake is told. */
#include "net.h"

#include <assert.h>
#include <fenv.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <voltaic.h>

enum { ROWS = 6, BATCH = VT_NET_TRAIN_ROWS, WIDTH = VT_NET_INPUT_0_ELEMENTS };
enum { CLASSES = VT_NET_OUTPUT_0_ELEMENTS };
_Static_assert(VT_NET_INPUT_COUNT == 2 && VT_NET_TARGET_0_ELEMENTS == 1, "the header's shapes");

static const float x[ROWS * WIDTH] = {10, 30, 20, 10, 30, 20, 40, 40, 15, 35, 25, 5};
static const int32_t ids[ROWS] = {0, 1, 2, 3, 4, 0}, y[ROWS] = {0, 1, 2, 1, 0, 2};

#define F32(data, length) ((voltaic_input_t){data, length, VOLTAIC_F32})
#define I32(data, length) ((voltaic_input_t){data, length, VOLTAIC_I32})
#define INPUTS(first, rows)                                                                        \
  ((voltaic_input_t[]){F32(x + (first) * WIDTH, (rows) * WIDTH), I32(ids + (first), rows)})
#define OK(call) assert((call) == VOLTAIC_OK || !fprintf(stderr, "%s\n", voltaic_error()))
#define FAILS(status, call) assert((call) == VOLTAIC_##status && puts(voltaic_error()))

static voltaic_model_t *model;

static void *train_an_epoch(void *state) {
  OK(voltaic_step(state, BATCH, INPUTS(0, BATCH), 2, I32(y, BATCH)));
  OK(voltaic_step(state, 2, INPUTS(BATCH, 2), 2, I32(y + BATCH, 2)));
  return NULL;
}

static void print_fingerprint(voltaic_state_t *state) {
  char text[VOLTAIC_FINGERPRINT_SIZE];
  OK(voltaic_fingerprint(state, text, sizeof text));
  printf("fingerprint: %s\n", text);
}

/* The original, a copy on another thread, and two restored states must all end as the run did. */
static voltaic_state_t *train(void) {
  voltaic_state_t *state, *copy, *restored, *resumed;
  OK(voltaic_state_create(model, 42, &state));
  OK(voltaic_measure_inputs(state, ROWS, INPUTS(0, ROWS), 2));
  train_an_epoch(state);
  OK(voltaic_state_copy(state, &copy));
  OK(voltaic_state_save(state, "own.ckpt"));
  OK(voltaic_state_restore(model, "own.ckpt", &restored));
  OK(voltaic_state_restore(model, "paused/checkpoints/step-00000002.ckpt", &resumed));

  pthread_t thread;
  pthread_create(&thread, NULL, train_an_epoch, copy);
  voltaic_state_t *const all[] = {state, restored, resumed, copy};
  for (int index = 0; index < 3; ++index)
    train_an_epoch(all[index]);
  pthread_join(thread, NULL);
  for (int index = 3; index >= 0; --index)
    print_fingerprint(all[index]);
  for (int index = 1; index < 4; ++index)
    voltaic_state_free(all[index]);
  return state;
}

static void use(voltaic_state_t *state) {
  const voltaic_state_info_t *info;
  OK(voltaic_state_info(state, &info));
  OK(voltaic_evaluate(state, ROWS, INPUTS(0, ROWS), 2, I32(y, ROWS)));
  assert(info->step == 4 && info->metric_count == 2 && info->metrics[0].weight == ROWS);
  printf("train %s %.4f %s %.4f\n", info->metrics[0].name, info->metrics[0].value,
         info->metrics[1].name, info->metrics[1].value);

  float scores[ROWS * CLASSES];
  OK(voltaic_infer(state, ROWS, INPUTS(0, ROWS), 2,
                   &(voltaic_output_t){scores, ROWS * CLASSES, VOLTAIC_F32}, 1));
  FILE *file = fopen("scores.bin", "wb");
  fwrite(scores, sizeof scores, 1, file);
  fclose(file);
  OK(voltaic_save_weights(state, "own.safetensors"));

  float bias[CLASSES];
  OK(voltaic_set_weight(state, "dense.bias", F32(x, CLASSES)));
  OK(voltaic_get_weight(state, "dense.bias", (voltaic_output_t){bias, CLASSES, VOLTAIC_F32}));
  assert(memcmp(bias, x, sizeof bias) == 0);
}

static void pass_null_pointers(voltaic_state_t *state) {
  voltaic_model_t *none = model;
  voltaic_state_t *made = state;
  const voltaic_model_info_t *about;
  const voltaic_state_info_t *progress;
  float room[CLASSES];
  const voltaic_output_t output = {room, CLASSES, VOLTAIC_F32}, nowhere = {0, CLASSES, VOLTAIC_F32};
  char text[VOLTAIC_FINGERPRINT_SIZE];
  const voltaic_status_t statuses[] = {
      voltaic_model_load(NULL, 0, "", &none),
      voltaic_model_load("net.so", 0, NULL, &none),
      voltaic_model_load("net.so", 0, "", NULL),
      voltaic_model_info(NULL, &about),
      voltaic_model_info(model, NULL),
      voltaic_state_create(NULL, 1, &made),
      voltaic_state_create(model, 1, NULL),
      voltaic_state_from_weights(model, 1, NULL, &made),
      voltaic_state_restore(model, NULL, &made),
      voltaic_state_copy(NULL, &made),
      voltaic_state_copy(state, NULL),
      voltaic_state_info(NULL, &progress),
      voltaic_state_info(state, NULL),
      voltaic_state_save(NULL, "a"),
      voltaic_state_save(state, NULL),
      voltaic_save_weights(state, NULL),
      voltaic_get_weight(state, NULL, output),
      voltaic_get_weight(state, "dense.bias", nowhere),
      voltaic_set_weight(state, NULL, F32(x, CLASSES)),
      voltaic_set_weight(state, "dense.bias", F32(NULL, CLASSES)),
      voltaic_fingerprint(NULL, text, sizeof text),
      voltaic_fingerprint(state, NULL, sizeof text),
      voltaic_set_lr(NULL, 1),
      voltaic_set_length(NULL, 1, 1),
      voltaic_measure_inputs(state, 1, NULL, 2),
      voltaic_step(NULL, 1, INPUTS(0, 1), 2, I32(y, 1)),
      voltaic_step(state, 1, NULL, 2, I32(y, 1)),
      voltaic_step(state, 1, INPUTS(0, 1), 2, I32(NULL, 1)),
      voltaic_evaluate(state, 1, (voltaic_input_t[]){F32(NULL, 2), I32(ids, 1)}, 2, I32(y, 1)),
      voltaic_infer(state, 1, INPUTS(0, 1), 2, NULL, 1),
      voltaic_infer(state, 1, INPUTS(0, 1), 2, &nowhere, 1),
      voltaic_predict(NULL, 1, INPUTS(0, 1), 2, &output, 1),
      voltaic_shuffle(1, 0, NULL, 3),
  };
  for (size_t index = 0; index < sizeof statuses / sizeof *statuses; ++index)
    assert(statuses[index] == VOLTAIC_BAD_ARGUMENT);
  assert(!none && !made);
  voltaic_state_free(NULL);
  voltaic_model_free(NULL);
}

/* The library's batches must be those of its shuffle, cut in order, with a short one last. */
static void draw_batches(void) {
  voltaic_state_t *state;
  uint32_t order[ROWS], indices[BATCH];
  size_t count;
  OK(voltaic_state_create(model, 7, &state));
  OK(voltaic_measure_inputs(state, ROWS, INPUTS(0, ROWS), 2));
  assert(voltaic_next_batch(state, indices, &count) == VOLTAIC_BAD_STATE);
  assert(voltaic_set_rows(state, 0, 1) == VOLTAIC_BAD_ARGUMENT);
  OK(voltaic_set_rows(state, ROWS, 1));
  assert(voltaic_next_batch(state, NULL, &count) == VOLTAIC_BAD_ARGUMENT);
  for (int step = 0; step < 4; ++step) {
    OK(voltaic_shuffle(7, step / 2, order, ROWS));
    OK(voltaic_next_batch(state, indices, &count));
    assert(count == (step % 2 == 0 ? BATCH : ROWS - BATCH));
    assert(memcmp(indices, order + step % 2 * BATCH, count * sizeof *order) == 0);
    OK(voltaic_step(state, 1, INPUTS(0, 1), 2, I32(y, 1)));
  }
  voltaic_state_free(state);
}

static void make_mistakes(voltaic_state_t *state) {
  voltaic_model_t *other;
  voltaic_state_t *made;
  float room[CLASSES];
  const voltaic_output_t output = {room, CLASSES, VOLTAIC_F32};
  FAILS(BAD_FILE, voltaic_model_load("x.npy", 0, "", &other));
  FAILS(BAD_ARGUMENT, voltaic_model_load("net.so", -1, "", &other));
  FAILS(BAD_ARGUMENT, voltaic_model_load("net.so", 0, "tpu", &other));
  FAILS(BAD_FILE, voltaic_state_restore(model, "own.safetensors", &made));
  FAILS(BAD_FILE, voltaic_state_restore(model, "other/checkpoints/step-00000001.ckpt", &made));
  FAILS(BAD_FILE, voltaic_state_save(state, "absent/a.ckpt"));
  FAILS(BAD_ARGUMENT, voltaic_step(state, 5, INPUTS(0, 5), 2, I32(y, 5)));
  FAILS(BAD_ARGUMENT, voltaic_step(state, 3, INPUTS(0, 4), 2, I32(y, 3)));
  FAILS(BAD_ARGUMENT, voltaic_step(state, 1, INPUTS(0, 1), 1, I32(y, 1)));
  FAILS(BAD_ARGUMENT, voltaic_step(state, 1, INPUTS(0, 1), 2, F32(x, 1)));
  FAILS(BAD_ARGUMENT, voltaic_step(state, 4, INPUTS(0, 4), 2, I32(ids, 4)));
  FAILS(BAD_ARGUMENT, voltaic_evaluate(state, -1, INPUTS(0, 1), 2, I32(y, 1)));
  FAILS(BAD_ARGUMENT, voltaic_infer(state, 2, INPUTS(0, 2), 2, &output, 1));
  FAILS(BAD_ARGUMENT, voltaic_get_weight(state, "dense.bass", output));
  FAILS(BAD_ARGUMENT, voltaic_get_weight(state, "dense.weight", output));
  FAILS(BAD_ARGUMENT, voltaic_set_lr(state, NAN));
  FAILS(UNSUPPORTED, voltaic_predict(model, 1, INPUTS(0, 1), 2, &output, 1));

  OK(voltaic_state_create(model, 1, &made));
  FAILS(BAD_STATE, voltaic_infer(made, 1, INPUTS(0, 1), 2, &output, 1));
  voltaic_state_free(made);

  const voltaic_input_t far[] = {F32(x, WIDTH), I32((int32_t[]){5}, 1)};
  FAILS(BAD_INDEX, voltaic_infer(state, 1, far, 2, &output, 1));
  OK(voltaic_state_copy(state, &made));
  const voltaic_input_t infinite[] = {F32(((float[]){INFINITY, 0}), WIDTH), I32(ids, 1)};
  FAILS(NON_FINITE, voltaic_step(made, 1, infinite, 2, I32(y, 1)));
  FAILS(BAD_STATE, voltaic_state_save(made, "spoilt.ckpt"));
  voltaic_state_free(made);
}

int main(int argc, char **argv) {
  const voltaic_model_info_t *info;
  assert(argc == 2 && voltaic_api_minor() == VOLTAIC_API_MINOR);
  OK(voltaic_model_load("net.so", 2, argv[1], &model));
  OK(voltaic_model_info(model, &info));
  assert(strcmp(info->graph_hash, VT_NET_GRAPH_HASH) == 0 && info->weights.count == 3);
  assert(strcmp(info->precision, "fp32") == 0);

  fesetround(FE_UPWARD);
  voltaic_state_t *state = train();
  assert(fegetround() == FE_UPWARD);
  fesetround(FE_TONEAREST);
  use(state);
  draw_batches();
  pass_null_pointers(state);
  make_mistakes(state);

  voltaic_model_free(model);
  train_an_epoch(state);
  voltaic_state_free(state);
  return 0;
}
