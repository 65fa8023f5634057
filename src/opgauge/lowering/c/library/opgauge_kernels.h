/* The kernels that opgauge's emitted programs call. C99, with no heap, recursion or state.
 *
 * Tensors are dense unless `og_axis` says otherwise. A kernel's output overlaps none of its
 * inputs, except that those marked "in place" may have x == y.
 */
#ifndef OPGAUGE_KERNELS_H
#define OPGAUGE_KERNELS_H

#include <stddef.h>
#include <stdint.h>

/* Long arrays of weights are written as strings, which hold bytes and end in no null. */
#if defined(__GNUC__) && __GNUC__ >= 15
#define OG_BYTES __attribute__((nonstring))
#else
#define OG_BYTES
#endif

/* One axis of a walk over two tensors. Steps count elements, and 0 broadcasts. */
typedef struct {
    int32_t size, a_step, b_step;
} og_axis;

/* How a window slides along one axis. `padding` lies before the input. */
typedef struct {
    int32_t input, output, kernel, stride, padding, dilation;
} og_span;

typedef struct {
    int32_t batch, channels; /* of the input */
    og_span y, x;
} og_window;

/* Offsets of the start of a row, where the rows are all axes but the last. 0 past the end. */
static inline int og_row(const og_axis *axes, int32_t rank, int32_t row, int32_t *a, int32_t *b)
{
    *a = *b = 0;
    for (int32_t i = rank - 2; i >= 0; i--) {
        const int32_t index = row % axes[i].size;
        *a += index * axes[i].a_step;
        *b += index * axes[i].b_step;
        row /= axes[i].size;
    }
    return row == 0;
}

/* The input position under a window's tap, or -1 in the padding. */
static inline int32_t og_tap(const og_span *span, int32_t output, int32_t tap)
{
    const int32_t position = output * span->stride + tap * span->dilation - span->padding;
    return position >= 0 && position < span->input ? position : -1;
}

/* The taps that lie on the input or its padding. The last window may reach beyond both. */
static inline int32_t og_padded_taps(const og_span *span, int32_t output)
{
    const int32_t left = span->input + 2 * span->padding - output * span->stride;
    return left < span->kernel ? left : span->kernel;
}

/* ---- Static int8. Images are NHWC. Each result is rounded once, half to even. ---- */

/* An output's zero point, and the codes at which it saturates. */
typedef struct {
    int32_t zero, min, max;
} og_codes;

/* Channel c gives (bias[c] + sum of (x - input_zero) * weight) * multipliers[c] / 2^shifts[c]. */
typedef struct {
    const int8_t *weights; /* [outputs][inputs], or [outputs][height][width][inputs] */
    const int32_t *bias;   /* or NULL */
    const int32_t *multipliers;
    const int8_t *shifts;
    int32_t outputs, inputs, input_zero;
    og_codes output;
} og_int8_layer;

/* mul and div use only a_multiplier, which fits 32 bits for them. */
typedef struct {
    int64_t a_multiplier, b_multiplier;
    int32_t shift, a_zero, b_zero;
    og_codes output;
} og_int8_pair;

typedef struct {
    int32_t count_padding, input_zero, multiplier, shift;
    og_codes output;
    int32_t divisor; /* if not 0, it stands for every window's count */
} og_int8_average;

/* From [blocks][input][run] to [blocks][output][run]. */
typedef struct {
    const int32_t *sources; /* [output] */
    int32_t blocks, input, output, run;
} og_gather;

/* For [blocks][channels][run]. A channel's line is a multiplier for values from zero up, one for
 * those below, an offset in units of the number of codes, and a shift. */
typedef struct {
    const int32_t *lines; /* [channels][4] */
    int32_t blocks, channels, run, input_zero;
    og_codes output;
} og_int8_lines;

typedef struct {
    const int32_t *taps; /* [output][count][2]: a position in the input, and its weight */
    int32_t input, output, count;
} og_taps;

typedef struct {
    int32_t batch, channels;
    og_taps y, x;
    int32_t input_zero, shift;
    og_codes output;
} og_int8_resampling;

/* 256 a + b steps below a row's largest value have the exponential table[256 + a] * table[b].
 * Only log_softmax has a sum_multiplier, for the logarithm of their sum. */
typedef struct {
    const int32_t *table;
    int64_t multiplier, sum_multiplier;
    int32_t shift;
    og_codes output;
} og_int8_exponentials;

void og_int8_quantize(int32_t count, float inverse_scale, const og_codes *output, const float *x,
                      int8_t *y);
void og_int8_dequantize(int32_t count, float scale, int32_t zero, const int8_t *x, float *y);
void og_int8_lookup(int32_t count, const int8_t *table, const int8_t *x, int8_t *y); /* in place */
void og_int8_clamp(int32_t count, int32_t min, int32_t max, const int8_t *x,
                   int8_t *y); /* in place */
void og_int8_copy(const og_axis *axes, int32_t rank, const int8_t *a, int8_t *b);
void og_int8_add(const og_int8_pair *pair, const og_axis *axes, int32_t rank, const int8_t *a,
                 const int8_t *b, int8_t *y);
void og_int8_mul(const og_int8_pair *pair, const og_axis *axes, int32_t rank, const int8_t *a,
                 const int8_t *b, int8_t *y);
void og_int8_div(const og_int8_pair *pair, const og_axis *axes, int32_t rank, const int8_t *a,
                 const int8_t *b, int8_t *y);
void og_int8_linear(const og_int8_layer *layer, int32_t rows, const int8_t *x, int8_t *y);
void og_int8_conv(const og_int8_layer *layer, const og_window *window, const int8_t *x, int8_t *y);
void og_int8_max_pool(const og_window *window, const int8_t *x, int8_t *y);
void og_int8_average_pool(const og_int8_average *average, const og_window *window, const int8_t *x,
                          int8_t *y);
void og_int8_gather(const og_gather *gather, const int8_t *x, int8_t *y);
void og_int8_scale_channels(const og_int8_lines *lines, const int8_t *x, int8_t *y); /* in place */
void og_int8_resample(const og_int8_resampling *how, const int8_t *x, int8_t *y);
void og_int8_softmax(const og_int8_exponentials *how, int32_t rows, int32_t width, const int8_t *x,
                     int8_t *y); /* in place */
void og_int8_log_softmax(const og_int8_exponentials *how, int32_t rows, int32_t width,
                         const int8_t *x, int8_t *y); /* in place */

/* ---- W8A32, and the float ops that stand between its layers. Images are NCHW. ---- */

typedef struct {
    const int8_t *weights; /* [outputs][inputs], or [taps][outputs][inputs] */
    const int8_t *bias;    /* or NULL */
    int32_t outputs, inputs;
    float weight_scale, bias_scale;
} og_w8a32_layer;

void og_w8a32_linear(const og_w8a32_layer *layer, int32_t rows, const float *x, float *y);
/* x is [batch][length][channels], and y is [batch][outputs][length]. */
void og_w8a32_conv(const og_w8a32_layer *layer, const og_span *span, int32_t batch, int32_t groups,
                   const float *x, float *y);
void og_w8a32_conv2d(const og_w8a32_layer *layer, const og_window *window, const float *x,
                     float *y);
/* y is [batch][steps][hidden]. The layers' rows are the reset, update and new gates. */
void og_w8a32_gru(const og_w8a32_layer *input, const og_w8a32_layer *hidden, int32_t batch,
                  int32_t steps, const float *x, const float *state, float *y);
/* y is [2][batch][steps][hidden]: the states, and then the cells. The layers' rows are the input,
 * forget, cell and output gates. */
void og_w8a32_lstm(const og_w8a32_layer *input, const og_w8a32_layer *hidden, int32_t batch,
                   int32_t steps, const float *x, const float *state, const float *cell, float *y);

float og_sigmoid(float x);
float og_silu(float x);
float og_gelu(float x);
float og_gelu_tanh(float x);
float og_rsqrt(float x);
float og_hardsigmoid(float x);
float og_hardswish(float x);
void og_float_map(int32_t count, float (*function)(float), const float *x, float *y); /* in place */
void og_float_clamp(int32_t count, float min, float max, const float *x, float *y); /* in place */
void og_float_leaky_relu(int32_t count, float slope, const float *x, float *y); /* in place */
void og_float_copy(const og_axis *axes, int32_t rank, const float *a, float *b);
/* `sign` is one of + - * and /. */
void og_float_binary(char sign, const og_axis *axes, int32_t rank, const float *a, const float *b,
                     float *y);
void og_float_mean(int32_t rows, int32_t width, const float *x, float *y);
void og_float_softmax(int32_t rows, int32_t width, int logarithm, const float *x,
                      float *y); /* in place */
/* `weight` and `bias` have `width` values, or are NULL. */
void og_float_layer_norm(int32_t rows, int32_t width, float eps, const float *weight,
                         const float *bias, const float *x, float *y); /* in place */
void og_float_max_pool(const og_window *window, const float *x, float *y);
/* A `divisor` other than 0 stands for every window's count. */
void og_float_average_pool(const og_window *window, int count_padding, int32_t divisor,
                           const float *x, float *y);

#endif
