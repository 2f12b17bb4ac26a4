// Prints the microseconds of a warm call, in each of several rounds.

#include "add.h"

#include <stdio.h>
#include <time.h>

enum { kRounds = 21, kCalls = 2000 };

extern int idle;

int main(void) {
  RaddleModule *module = NULL;
  RaddleStatus status = add_load(&module);
  idle = 1;
  Raddle_f32_2d x = {(float *)(1 << 20), {256, 256}, NULL};
  Raddle_f32_2d sum = {(float *)(2 << 20), {256, 256}, NULL};
  for (int round = 0; round < kRounds; ++round) {
    clock_t start = clock();
    for (int call = 0; call < kCalls && !status.code; ++call)
      status = add_main(module, NULL, &x, &x, &sum);
    printf("%f\n", 1e6 * (double)(clock() - start) / CLOCKS_PER_SEC / kCalls);
  }
  fputs(status.message, stderr);
  return status.code;
}
