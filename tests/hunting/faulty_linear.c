/* A linear in f32, as kernels are written: blocks of four, and a tail. -DFAULT picks its fault. */
#include "opgauge_files.h"

enum { NONE, ACCUMULATES, WRITES_PAST, READS_PAST, ALIGNED_LOAD };

/* It stands for _mm_load_ps, so that the fault is the same on any processor. */
static float load(const float *block, size_t lane) {
  if (FAULT == ALIGNED_LOAD && (uintptr_t)block % 16) __builtin_trap();
  return ((const volatile float *)block)[lane];
}

static float dot(const float *x, const float *w, size_t k) {
  float sum = 0;
  size_t i = 0;
  for (; i + 4 <= k; i += 4)
    for (size_t lane = 0; lane < 4; lane++) sum += load(x + i, lane) * w[i + lane];
  if (FAULT == READS_PAST && i < k) (void)load(x + i, 3); /* a whole block, and then it masks */
  for (; i < k; i++) sum += x[i] * w[i];
  return sum;
}

static og_status run(const og_call *call) {
  const og_value *node = og_lone_node(call, "aten.linear.default");
  const og_tensor *weight = og_tensor_arg(call, node, "weight");
  const og_tensor *bias = og_tensor_arg(call, node, "bias");
  const float *x = og_tensor_arg(call, node, "input")->data, *w = weight->data;
  size_t n = weight->shape[0], k = weight->shape[1];
  float *y = call->outputs[0].data;
  for (size_t row = 0; row * n < call->outputs[0].count; row++, y += n) {
    for (size_t j = 0; j < n; j++) {
      float sum = dot(x + row * k, w + j * k, k) + (bias ? (float)og_get(bias, j) : 0);
      y[j] = FAULT == ACCUMULATES ? y[j] + sum : sum;
    }
    if (FAULT == WRITES_PAST && n % 2) y[n] = 0; /* it stores pairs */
  }
  return og_done();
}

int main(int argc, char **argv) { return og_main(argc, argv, run); }
