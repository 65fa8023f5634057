/* The int8 kernels once more, for int16 activations. Their sums have 64 bits. */
#include "opgauge_int16.h"

#define CODES 65536
typedef int16_t code;
typedef int64_t accumulator;

#define og_int8_quantize og_int16_quantize
#define og_int8_dequantize og_int16_dequantize
#define og_int8_lookup og_int16_lookup
#define og_int8_clamp og_int16_clamp
#define og_int8_copy og_int16_copy
#define og_int8_add og_int16_add
#define og_int8_mul og_int16_mul
#define og_int8_div og_int16_div
#define og_int8_linear og_int16_linear
#define og_int8_conv og_int16_conv
#define og_int8_max_pool og_int16_max_pool
#define og_int8_average_pool og_int16_average_pool
#define og_int8_gather og_int16_gather
#define og_int8_scale_channels og_int16_scale_channels
#define og_int8_resample og_int16_resample
#define og_int8_softmax og_int16_softmax
#define og_int8_log_softmax og_int16_log_softmax

#include "opgauge_int8.c"
