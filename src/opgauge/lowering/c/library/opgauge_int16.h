/* The kernels of opgauge_kernels.h, for int16 activations. Weights are still int8. */
#ifndef OPGAUGE_INT16_H
#define OPGAUGE_INT16_H

#include "opgauge_kernels.h"

void og_int16_quantize(int32_t count, float inverse_scale, const og_codes *output, const float *x,
                       int16_t *y);
void og_int16_dequantize(int32_t count, float scale, int32_t zero, const int16_t *x, float *y);
void og_int16_lookup(int32_t count, const int16_t *table, const int16_t *x, int16_t *y);
void og_int16_clamp(int32_t count, int32_t min, int32_t max, const int16_t *x, int16_t *y);
void og_int16_copy(const og_axis *axes, int32_t rank, const int16_t *a, int16_t *b);
void og_int16_add(const og_int8_pair *pair, const og_axis *axes, int32_t rank, const int16_t *a,
                  const int16_t *b, int16_t *y);
void og_int16_mul(const og_int8_pair *pair, const og_axis *axes, int32_t rank, const int16_t *a,
                  const int16_t *b, int16_t *y);
void og_int16_div(const og_int8_pair *pair, const og_axis *axes, int32_t rank, const int16_t *a,
                  const int16_t *b, int16_t *y);
void og_int16_linear(const og_int8_layer *layer, int32_t rows, const int16_t *x, int16_t *y);
void og_int16_conv(const og_int8_layer *layer, const og_window *window, const int16_t *x,
                   int16_t *y);
void og_int16_max_pool(const og_window *window, const int16_t *x, int16_t *y);
void og_int16_average_pool(const og_int8_average *average, const og_window *window,
                           const int16_t *x, int16_t *y);
void og_int16_gather(const og_gather *gather, const int16_t *x, int16_t *y);
void og_int16_scale_channels(const og_int8_lines *lines, const int16_t *x, int16_t *y);
void og_int16_resample(const og_int8_resampling *how, const int16_t *x, int16_t *y);
void og_int16_softmax(const og_int8_exponentials *how, int32_t rows, int32_t width,
                      const int16_t *x, int16_t *y);
void og_int16_log_softmax(const og_int8_exponentials *how, int32_t rows, int32_t width,
                          const int16_t *x, int16_t *y);

#endif
