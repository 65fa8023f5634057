/* A linear and an embedding in every weight format, with the decoder of opgauge_weights.h. */
#ifdef ENGINE_ON_BOARD
#include "opgauge.h"
#else
#include "opgauge_files.h"
#endif
#include "opgauge_weights.h"

static og_status run(const og_call *call) {
  const og_value *linear = og_lone_node(call, "aten.linear.default");
  const og_value *node = linear ? linear : og_lone_node(call, "aten.embedding.default");
  if (!node) return og_decline("only a lone linear or embedding");
  const og_tensor *weight = og_tensor_arg(call, node, "weight");
  const og_format *format = og_format_of(weight);
  if (!format) return og_decline("only weights that a codec has packed");

  const og_tensor *x = &call->inputs[0], *y = &call->outputs[0];
  const og_tensor *bias = og_tensor_arg(call, node, "bias");
  size_t n = weight->packing->shape[0], k = weight->packing->shape[1];
  for (size_t i = 0; i < y->count; i++) {
    float sum = bias ? (float)og_get(bias, i % n) : 0;
    for (size_t j = 0; linear && j < k; j++)
      sum += (float)og_get(x, i / n * k + j) * og_weight(format, weight, i % n, j);
    og_set(y, i, linear ? sum : og_weight(format, weight, (size_t)og_get(x, i / k), i % k));
  }
  return og_done();
}

#ifdef ENGINE_ON_BOARD
void board_put_char(char c);
int main(void) {
  og_run_arrays(&opgauge_package, run, board_put_char);
  return 0;
}
#else
int main(int argc, char **argv) { return og_main(argc, argv, run); }
#endif
