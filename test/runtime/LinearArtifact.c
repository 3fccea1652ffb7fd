/* An artifact written by hand, so that the runtime can be tested without the compiler: a line
 * through two inputs, trained on squared error with momentum, input dropout and a decaying rate. */
#include "runtime/abi/voltaic_abi.h"

#ifndef ABI_VERSION
#define ABI_VERSION VOLTAIC_ABI_VERSION
#endif
#ifndef NUMERICS_VERSION
#define NUMERICS_VERSION VOLTAIC_NUMERICS_VERSION
#endif

typedef const voltaic_call_v1_t *Call;

typedef struct {
  /* Two weights and a bias. */
  float parameters[3];
  float momentum[3];
} State;

#define IN(type, port) ((const type *)call->inputs[port])
#define OUT(type, port) ((type *)call->outputs[port])

static float predict(const State *state, const float *row) {
  return state->parameters[0] * row[0] + state->parameters[1] * row[1] + state->parameters[2];
}

static void initWeights(Call call) {
  State *state = call->state;
  state->parameters[0] = (float)(IN(uint32_t, 0)[0] >> 8) * 0x1p-24F;
  state->parameters[1] = (float)(IN(uint32_t, 1)[0] >> 8) * 0x1p-24F;
  state->parameters[2] = 0;
}

static void initOptimizer(Call call) {
  State *state = call->state;
  for (int index = 0; index < 3; ++index)
    state->momentum[index] = 0;
}

static void evaluate(Call call) {
  float loss = 0;
  for (int64_t row = 0; row < IN(int32_t, 2)[0]; ++row) {
    const float error = predict(call->state, IN(float, 0) + 2 * row) - IN(float, 1)[row];
    loss += error * error;
  }
  OUT(float, 0)[0] = loss;
  OUT(float, 1)[0] = (float)IN(int32_t, 2)[0];
}

static void train(Call call) {
  State *state = call->state;
  const int32_t live = IN(int32_t, 2)[0];
  const uint32_t mask = IN(uint32_t, 3)[0];
  const float rate = IN(float, 5)[0] / (1 + (float)IN(int32_t, 4)[0] / 64);
  evaluate(call);

  float gradient[3] = {0, 0, 0};
  for (int64_t row = 0; row < live; ++row) {
    float kept[3] = {0, 0, 1};
    for (int64_t column = 0; column < 2; ++column)
      if (mask >> (4 * row + 2 * column) & 3)
        kept[column] = IN(float, 0)[2 * row + column];
    for (int index = 0; index < 3; ++index)
      gradient[index] += (predict(state, kept) - IN(float, 1)[row]) * kept[index];
  }
  for (int index = 0; index < 3; ++index) {
    state->momentum[index] = state->momentum[index] / 2 + gradient[index] / (float)live;
    state->parameters[index] -= rate * state->momentum[index];
  }
  OUT(float, 2)[0] = IN(float, 5)[0];
  OUT(int32_t, 3)[0] = !__builtin_isfinite(state->parameters[2]);
}

static void inferRow(void *const *arguments, int64_t row, void *scratch) {
  Call call = arguments[0];
  float *result = scratch;
  *result = predict(call->state, IN(float, 0) + 2 * row);
  OUT(float, 0)[row] = *result;
}

static void infer(Call call) {
  void *argument = (void *)call;
  call->launch(call->launcher, 7, inferRow, &argument, 2);
}

#define TRANSFER(number, first, count)                                                             \
  static void import##number(Call call) {                                                          \
    for (int index = 0; index < (count); ++index)                                                  \
      ((float *)call->state)[(first) + index] = IN(float, 0)[index];                               \
  }                                                                                                \
  static void export##number(Call call) {                                                          \
    for (int index = 0; index < (count); ++index)                                                  \
      OUT(float, 0)[index] = ((float *)call->state)[(first) + index];                              \
  }
TRANSFER(0, 0, 2)
TRANSFER(1, 2, 1)
TRANSFER(2, 3, 3)

/* The first variant is for a processor that does not exist, and has no code. */
static const voltaic_entry_t kEntries[2][11] = {{0},
                                                {initWeights, initOptimizer, train, evaluate, infer,
                                                 import0, export0, import1, export1, import2,
                                                 export2}};

__asm__(".section .rodata\n.balign 8\nmanifest: .incbin \"" MANIFEST "\"\nmanifestEnd:\n.text");
__attribute__((visibility("hidden"))) extern const uint8_t manifest[], manifestEnd[];

const voltaic_library_v1_t *voltaic_query(void) {
  static voltaic_library_v1_t library = {ABI_VERSION, NUMERICS_VERSION, manifest, 0, kEntries[0]};
  library.manifest_bytes = (uintptr_t)manifestEnd - (uintptr_t)manifest;
  return &library;
}
