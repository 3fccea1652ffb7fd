/* Trains on rows of its own, saves the state, and predicts with the restored one. */
#include "quadrants.h"

#include <stdio.h>
#include <stdlib.h>
#include <voltaic.h>

enum {
  ROWS = VT_NET_TRAIN_ROWS,
  WIDTH = VT_NET_INPUT_0_ELEMENTS,
  CLASSES = VT_NET_OUTPUT_0_ELEMENTS
};

static void check(voltaic_status_t status) {
  if (status != VOLTAIC_OK) {
    fprintf(stderr, "error: %s\n", voltaic_error());
    exit(1);
  }
}

static float draw(void) {
  static uint32_t word = 1;
  word = word * 1664525 + 1013904223;
  return (float)(word >> 8) / (1 << 23) - 1;
}

static void train(voltaic_state_t *state) {
  const voltaic_state_info_t *info;
  check(voltaic_state_info(state, &info));
  while (info->step < 300) {
    float x[ROWS][WIDTH];
    int32_t y[ROWS];
    for (int row = 0; row < ROWS; ++row) {
      x[row][0] = draw();
      x[row][1] = draw();
      y[row] = (x[row][0] < 0) + 2 * (x[row][1] < 0);
    }
    const voltaic_input_t input = {x, sizeof x / sizeof(float), VOLTAIC_F32};
    check(voltaic_step(state, ROWS, &input, 1, (voltaic_input_t){y, ROWS, VOLTAIC_I32}));
    if (info->step % 100 == 0)
      printf("step %d: %s %.3f\n", (int)info->step, info->metrics[0].name, info->metrics[0].value);
  }
}

static int classify(voltaic_state_t *state, const float point[WIDTH]) {
  float scores[CLASSES];
  const voltaic_input_t input = {point, WIDTH, VOLTAIC_F32};
  const voltaic_output_t output = {scores, CLASSES, VOLTAIC_F32};
  check(voltaic_infer(state, 1, &input, 1, &output, 1));
  int best = 0;
  for (int index = 1; index < CLASSES; ++index)
    best = scores[index] > scores[best] ? index : best;
  return best;
}

int main(int argc, char **argv) {
  voltaic_model_t *model;
  voltaic_state_t *state;
  check(voltaic_model_load(argc > 1 ? argv[1] : "quadrants.so", 0, "", &model));
  check(voltaic_state_create(model, 42, &state));
  train(state);
  check(voltaic_state_save(state, "quadrants.ckpt"));
  voltaic_state_free(state);

  check(voltaic_state_restore(model, "quadrants.ckpt", &state));
  const float points[][WIDTH] = {{0.5F, 0.5F}, {-0.5F, 0.5F}, {0.5F, -0.5F}, {-0.5F, -0.5F}};
  for (int row = 0; row < 4; ++row)
    printf("(%g, %g) is in %d\n", points[row][0], points[row][1], classify(state, points[row]));
  voltaic_state_free(state);
  voltaic_model_free(model);
  return 0;
}
