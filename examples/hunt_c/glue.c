/* All that opgauge needs to hunt in matvec.c. See docs/hunting.md. */
#include "opgauge_files.h"

void matvec(const float *w, const float *x, const float *bias, float *y, size_t n, size_t k);

static og_status run(const og_call *call) {
  const og_value *node = og_lone_node(call, "aten.linear.default");
  if (!node) return og_decline("only a lone linear");
  const og_tensor *x = og_tensor_arg(call, node, "input"), *y = &call->outputs[0];
  const og_tensor *w = og_tensor_arg(call, node, "weight");
  const og_tensor *bias = og_tensor_arg(call, node, "bias");
  if (x->dtype != OG_F32 || w->dtype != OG_F32) return og_decline("only f32");

  size_t n = w->shape[0], k = w->shape[1];
  for (size_t row = 0; row * n < y->count; row++)
    matvec(w->data, (const float *)x->data + row * k, bias ? bias->data : NULL,
           (float *)y->data + row * n, n, k);
  return og_done();
}

int main(int argc, char **argv) { return og_main(argc, argv, run); }
