/* A plain C function that knows nothing of opgauge: y = w x + bias, for w of [n, k]. */
#include <stddef.h>

void matvec(const float *w, const float *x, const float *bias, float *y, size_t n, size_t k) {
  size_t row = 0;
  for (; row + 4 <= n; row += 4) { /* four rows at a time */
    float sums[4] = {0};
    for (size_t i = 0; i < k; i++)
      for (size_t r = 0; r < 4; r++) sums[r] += w[(row + r) * k + i] * x[i];
    for (size_t r = 0; r < 4; r++) y[row + r] = sums[r] + (bias ? bias[row + r] : 0);
  }
  for (; row < n; row++) { /* the rest */
#ifdef FIXED
    y[row] = 0;
#endif
    for (size_t i = 0; i < k; i++) y[row] += w[row * k + i] * x[i]; /* the bug: y is never cleared */
    if (bias) y[row] += bias[row];
  }
}
