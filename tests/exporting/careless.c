/* Negates f32 tensors. A method's name says what it does wrong on the way. */
#include <stdlib.h> /* first, as programs do: it is then too late to ask for POSIX */

#ifdef ON_BOARD
#include "opgauge.h"
#else
#include "opgauge_files.h"
#endif

static volatile float sink;
static int calls;

static og_status run(const og_call *call) {
  const char *name = call->method->name;
  size_t n = call->inputs[0].count;
  float *x = (float *)call->inputs[0].data, *y = (float *)call->outputs[0].data;
#define IS(fault) (!strncmp(name, fault, strlen(fault)))
  if (IS("declines_misaligned") && (uintptr_t)x % 16) return og_decline("misaligned");
  if (IS("aligned_load") && (uintptr_t)x % 16) __builtin_trap();
  if (IS("aligned_store") && (uintptr_t)y % 16) __builtin_trap();
  if (IS("null")) sink = *(volatile float *)(uintptr_t)(n - n);
  if (IS("fails_when_repeated") && calls++) return og_fail("again");
  if (IS("aborts")) __builtin_trap();
  for (size_t i = 0; i < n - IS("skips_last"); i++) y[i] = IS("accumulates") ? y[i] - x[i] : -x[i];
  if (IS("bad_prologue") && (uintptr_t)x % 16) y[0] = 0;
  if (IS("bad_fast_path") && (uintptr_t)x % 16 == 0) y[0] = 0;
  if (IS("writes_past")) y[n] = 0;
  if (IS("adds_past")) y[n] += 1;
  if (IS("writes_before")) y[-1] = 0;
  if (IS("reads_past")) sink = x[n];
  if (IS("reads_before")) sink = x[-1];
  if (IS("uses_past")) y[0] += 0 * x[n];
  if (IS("reads_a_row_past")) sink = x[n + 100000];
  if (IS("runs_away"))
    for (size_t i = 0;; i++) ((volatile float *)y)[i] = 0;
  if (IS("scribbles")) x[3] = 0;
  return og_done();
}

#ifdef ON_BOARD
void board_put_char(char c);
int main(void) { og_run_arrays(&opgauge_package, run, board_put_char); }
#else
int main(int argc, char **argv) { return og_main(argc, argv, run); }
#endif
