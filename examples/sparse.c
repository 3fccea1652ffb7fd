/* Infers with the library that `voltaic compile sparse.vt --weights W` wrote, and nothing else:
 *   cc sparse.c ./sparse.so -lm -o stripes */
#include "sparse.h"

#include <math.h>
#include <stdio.h>

enum { SIDE = 16, DIRECTION = 4 };

int main(void) {
  float picture[VT_NET_INPUT_WIDTH], scores[VT_NET_OUTPUT_WIDTH];
  const float angle = 3.14159265f * DIRECTION / VT_NET_OUTPUT_WIDTH;
  for (int y = 0; y < SIDE; ++y)
    for (int x = 0; x < SIDE; ++x)
      picture[y * SIDE + x] = sinf((float)y * cosf(angle) + (float)x * sinf(angle));

  const int status = vt_net_predict(picture, scores, 1, NULL);
  if (status != VOLTAIC_PREDICT_OK) {
    fprintf(stderr, "vt_net_predict gave the status %d\n", status);
    return 1;
  }
  int best = 0;
  for (int direction = 1; direction < VT_NET_OUTPUT_WIDTH; ++direction)
    best = scores[direction] > scores[best] ? direction : best;
  printf("drew direction %d, and the model sees %d\n", DIRECTION, best);
  return 0;
}
