/* Static int8 kernels. Only the two at a program's edges touch a float. */
#include "opgauge_kernels.h"

/* opgauge_int16.c compiles this file once more, with wider types. */
#ifndef CODES
#define CODES 256 /* how many there are; so many steps saturate from any zero point */
typedef int8_t code;
typedef int32_t accumulator;
#endif

#if defined(__ARM_FEATURE_SIMD32) && CODES == 256
#define USE_DSP
#include <arm_acle.h>
#include <string.h>
#endif

static code saturate(int32_t steps, const og_codes *output)
{
    const int32_t sum = steps + output->zero;
    return (code)(sum < output->min ? output->min : sum > output->max ? output->max : sum);
}

/* Rounding works on magnitudes, since C leaves the shift of a negative number open. */
static uint64_t magnitude(int64_t value)
{
    return value < 0 ? 0 - (uint64_t)value : (uint64_t)value;
}

static code round_quotient(int negative, uint64_t whole, uint64_t rest, uint64_t divisor,
                           const og_codes *output)
{
    const int rounds_up = rest + (whole & 1) > divisor - rest;
    const int32_t steps = whole >= CODES ? CODES : (int32_t)whole + rounds_up;
    return saturate(negative ? -steps : steps, output);
}

static code shift_to_code(int64_t value, int32_t shift, const og_codes *output)
{
    const uint64_t size = magnitude(value), divisor = (uint64_t)1 << shift;
    return round_quotient(value < 0, size >> shift, size & (divisor - 1), divisor, output);
}

static code divide_to_code(int64_t value, uint64_t divisor, const og_codes *output)
{
    const uint64_t size = magnitude(value);
    return round_quotient(value < 0, size / divisor, size % divisor, divisor, output);
}

void og_int8_quantize(int32_t count, float inverse_scale, const og_codes *output, const float *x,
                      code *y)
{
    for (int32_t i = 0; i < count; i++) {
        const float scaled = x[i] * inverse_scale, size = scaled < 0 ? -scaled : scaled;
        int32_t steps = 0; /* for NaN, which fails both comparisons */
        if (size < CODES) {
            /* A comparison, as a subtraction could be fused with the product and round less. */
            const int32_t whole = (int32_t)size;
            const float tie = (float)whole + 0.5f;
            steps = whole + (size > tie || (size == tie && (whole & 1)));
        } else if (size >= CODES) {
            steps = CODES;
        }
        y[i] = saturate(scaled < 0 ? -steps : steps, output);
    }
}

void og_int8_dequantize(int32_t count, float scale, int32_t zero, const code *x, float *y)
{
    for (int32_t i = 0; i < count; i++)
        y[i] = (float)(x[i] - zero) * scale;
}

void og_int8_lookup(int32_t count, const code *table, const code *x, code *y)
{
    for (int32_t i = 0; i < count; i++)
        y[i] = table[x[i] + CODES / 2];
}

void og_int8_clamp(int32_t count, int32_t min, int32_t max, const code *x, code *y)
{
    const og_codes range = {0, min, max};
    for (int32_t i = 0; i < count; i++)
        y[i] = saturate(x[i], &range);
}

void og_int8_copy(const og_axis *axes, int32_t rank, const code *a, code *b)
{
    const og_axis last = axes[rank - 1];
    int32_t from, to;
    for (int32_t row = 0; og_row(axes, rank, row, &from, &to); row++)
        for (int32_t i = 0; i < last.size; i++)
            b[to + i * last.b_step] = a[from + i * last.a_step];
}

void og_int8_gather(const og_gather *gather, const code *x, code *y)
{
    for (int32_t block = 0; block < gather->blocks; block++, x += gather->input * gather->run)
        for (int32_t at = 0; at < gather->output; at++)
            for (int32_t i = 0; i < gather->run; i++)
                *y++ = x[gather->sources[at] * gather->run + i];
}

void og_int8_scale_channels(const og_int8_lines *lines, const code *x, code *y)
{
    for (int32_t block = 0; block < lines->blocks; block++)
        for (int32_t c = 0; c < lines->channels; c++) {
            const int32_t *line = lines->lines + 4 * c;
            for (int32_t i = 0; i < lines->run; i++) {
                const int32_t steps = *x++ - lines->input_zero;
                const int64_t total = (int64_t)steps * line[steps < 0] + (int64_t)line[2] * CODES;
                *y++ = shift_to_code(total, line[3], &lines->output);
            }
        }
}

static code add(const og_int8_pair *pair, int32_t a, int32_t b)
{
    const int64_t sum = a * pair->a_multiplier + b * pair->b_multiplier;
    return shift_to_code(sum, pair->shift, &pair->output);
}

static code multiply(const og_int8_pair *pair, int32_t a, int32_t b)
{
    return shift_to_code(a * b * pair->a_multiplier, pair->shift, &pair->output);
}

static code divide(const og_int8_pair *pair, int32_t a, int32_t b)
{
    if (b == 0)
        return saturate(((a > 0) - (a < 0)) * CODES, &pair->output);
    const int64_t dividend = (b < 0 ? -a : a) * pair->a_multiplier;
    return divide_to_code(dividend, magnitude(b) << pair->shift, &pair->output);
}

static inline void broadcast(code (*combine)(const og_int8_pair *, int32_t, int32_t),
                             const og_int8_pair *pair, const og_axis *axes, int32_t rank,
                             const code *a, const code *b, code *y)
{
    const og_axis last = axes[rank - 1];
    int32_t at_a, at_b;
    for (int32_t row = 0; og_row(axes, rank, row, &at_a, &at_b); row++)
        for (int32_t i = 0; i < last.size; i++, at_a += last.a_step, at_b += last.b_step)
            *y++ = combine(pair, a[at_a] - pair->a_zero, b[at_b] - pair->b_zero);
}

void og_int8_add(const og_int8_pair *pair, const og_axis *axes, int32_t rank, const code *a,
                 const code *b, code *y)
{
    broadcast(add, pair, axes, rank, a, b, y);
}

void og_int8_mul(const og_int8_pair *pair, const og_axis *axes, int32_t rank, const code *a,
                 const code *b, code *y)
{
    broadcast(multiply, pair, axes, rank, a, b, y);
}

void og_int8_div(const og_int8_pair *pair, const og_axis *axes, int32_t rank, const code *a,
                 const code *b, code *y)
{
    broadcast(divide, pair, axes, rank, a, b, y);
}

/* The lowering has checked that no sum of a channel's products leaves an accumulator. */
static inline accumulator dot(const code *x, int32_t zero, const int8_t *weights, int32_t count)
{
    accumulator sum = 0;
    int32_t i = 0;
#ifdef USE_DSP
    /* Bytes 0 and 2 of a word, then bytes 1 and 3, are widened and multiplied as pairs. */
    const int16x2_t offset = (int16x2_t)((uint32_t)(uint16_t)-zero * 0x10001u);
    for (; i + 4 <= count; i += 4) {
        uint32_t codes, taps;
        memcpy(&codes, x + i, 4);
        memcpy(&taps, weights + i, 4);
        sum = __smlad(__sxtab16(offset, (int8x4_t)codes), __sxtb16((int8x4_t)taps), sum);
        sum = __smlad(__sxtab16(offset, (int8x4_t)(codes >> 8)), __sxtb16((int8x4_t)(taps >> 8)),
                      sum);
    }
#endif
    for (; i < count; i++)
        sum += (x[i] - zero) * weights[i];
    return sum;
}

/* The lowering has kept the multiplier so short that its product with the total fits. */
static code requantize(const og_int8_layer *layer, int32_t channel, accumulator sum)
{
    const int64_t total = (int64_t)sum + (layer->bias ? layer->bias[channel] : 0);
    return shift_to_code(total * layer->multipliers[channel], layer->shifts[channel],
                         &layer->output);
}

void og_int8_linear(const og_int8_layer *layer, int32_t rows, const code *x, code *y)
{
    for (int32_t row = 0; row < rows; row++, x += layer->inputs)
        for (int32_t c = 0; c < layer->outputs; c++) {
            const int8_t *weights = layer->weights + c * layer->inputs;
            *y++ = requantize(layer, c, dot(x, layer->input_zero, weights, layer->inputs));
        }
}

/* The offset in an image of the pixel under a window's tap, or -1 in the padding. */
static inline int32_t pixel(const og_window *window, int32_t row, int32_t column)
{
    return row < 0 || column < 0 ? -1 : (row * window->x.input + column) * window->channels;
}

static int32_t image_size(const og_window *window)
{
    return window->y.input * window->x.input * window->channels;
}

/* Padding holds the zero point, and so adds nothing. */
static accumulator filter(const og_int8_layer *layer, const og_window *window, const code *x,
                          const int8_t *weights, int32_t oy, int32_t ox)
{
    accumulator sum = 0;
    for (int32_t ky = 0; ky < window->y.kernel; ky++) {
        const int32_t row = og_tap(&window->y, oy, ky);
        for (int32_t kx = 0; kx < window->x.kernel; kx++, weights += layer->inputs) {
            const int32_t at = pixel(window, row, og_tap(&window->x, ox, kx));
            if (at >= 0)
                sum += dot(x + at, layer->input_zero, weights, layer->inputs);
        }
    }
    return sum;
}

void og_int8_conv(const og_int8_layer *layer, const og_window *window, const code *x, code *y)
{
    const int32_t group_outputs = layer->outputs / (window->channels / layer->inputs);
    const int32_t taps = window->y.kernel * window->x.kernel * layer->inputs;
    for (int32_t n = 0; n < window->batch; n++, x += image_size(window))
        for (int32_t oy = 0; oy < window->y.output; oy++)
            for (int32_t ox = 0; ox < window->x.output; ox++)
                for (int32_t c = 0; c < layer->outputs; c++) {
                    const code *group = x + c / group_outputs * layer->inputs;
                    const int8_t *weights = layer->weights + c * taps;
                    *y++ = requantize(layer, c, filter(layer, window, group, weights, oy, ox));
                }
}

typedef struct {
    accumulator sum;
    int32_t max, count;
} pooled;

static pooled gather(const og_window *window, const code *x, int32_t oy, int32_t ox)
{
    pooled found = {0, -CODES / 2, 0};
    for (int32_t ky = 0; ky < window->y.kernel; ky++) {
        const int32_t row = og_tap(&window->y, oy, ky);
        for (int32_t kx = 0; kx < window->x.kernel; kx++) {
            const int32_t at = pixel(window, row, og_tap(&window->x, ox, kx));
            if (at < 0)
                continue;
            found.max = x[at] > found.max ? x[at] : found.max;
            found.sum += x[at];
            found.count++;
        }
    }
    return found;
}

void og_int8_max_pool(const og_window *window, const code *x, code *y)
{
    for (int32_t n = 0; n < window->batch; n++, x += image_size(window))
        for (int32_t oy = 0; oy < window->y.output; oy++)
            for (int32_t ox = 0; ox < window->x.output; ox++)
                for (int32_t c = 0; c < window->channels; c++)
                    *y++ = (code)gather(window, x + c, oy, ox).max;
}

void og_int8_average_pool(const og_int8_average *average, const og_window *window, const code *x,
                          code *y)
{
    for (int32_t n = 0; n < window->batch; n++, x += image_size(window))
        for (int32_t oy = 0; oy < window->y.output; oy++)
            for (int32_t ox = 0; ox < window->x.output; ox++) {
                const int32_t padded =
                    og_padded_taps(&window->y, oy) * og_padded_taps(&window->x, ox);
                for (int32_t c = 0; c < window->channels; c++) {
                    const pooled found = gather(window, x + c, oy, ox);
                    const int64_t sum = found.sum - found.count * average->input_zero;
                    const int32_t taps = average->count_padding ? padded : found.count;
                    const int32_t count = average->divisor ? average->divisor : taps;
                    *y++ = divide_to_code(sum * average->multiplier,
                                          (uint64_t)count << average->shift, &average->output);
                }
            }
}

/* One row of an image, at a channel, under the taps of one output column. */
static int64_t resample_row(const og_int8_resampling *how, const code *x, int32_t ox)
{
    const int32_t *tap = how->x.taps + 2 * ox * how->x.count;
    int64_t sum = 0;
    for (int32_t k = 0; k < how->x.count; k++, tap += 2)
        sum += (int64_t)(x[tap[0] * how->channels] - how->input_zero) * tap[1];
    return sum;
}

void og_int8_resample(const og_int8_resampling *how, const code *x, code *y)
{
    const int32_t row_size = how->x.input * how->channels;
    for (int32_t n = 0; n < how->batch; n++, x += how->y.input * row_size)
        for (int32_t oy = 0; oy < how->y.output; oy++)
            for (int32_t ox = 0; ox < how->x.output; ox++)
                for (int32_t c = 0; c < how->channels; c++) {
                    const int32_t *tap = how->y.taps + 2 * oy * how->y.count;
                    int64_t sum = 0;
                    for (int32_t k = 0; k < how->y.count; k++, tap += 2)
                        sum += resample_row(how, x + tap[0] * row_size + c, ox) * tap[1];
                    *y++ = shift_to_code(sum, how->shift, &how->output);
                }
}

/* Of a value that is so many steps below the largest of its row, in units of 2^-30. */
static int64_t exponential(const int32_t *table, int32_t below)
{
    return ((int64_t)table[256 + (below >> 8)] * table[below & 255] + (1 << 29)) >> 30;
}

typedef struct {
    int64_t total; /* of the exponentials */
    int32_t max;
} row_sum;

static row_sum sum_row(const int32_t *table, const code *x, int32_t width)
{
    row_sum row = {0, x[0]};
    for (int32_t i = 1; i < width; i++)
        row.max = x[i] > row.max ? x[i] : row.max;
    for (int32_t i = 0; i < width; i++)
        row.total += exponential(table, row.max - x[i]);
    return row;
}

void og_int8_softmax(const og_int8_exponentials *how, int32_t rows, int32_t width, const code *x,
                     code *y)
{
    for (int32_t r = 0; r < rows; r++) {
        const row_sum row = sum_row(how->table, x, width);
        for (int32_t i = 0; i < width; i++) {
            const int64_t scaled = exponential(how->table, row.max - *x++) * how->multiplier;
            /* One more bit says whether there is a rest, so that only a real tie looks like one. */
            const int64_t quotient = scaled / row.total * 2 + (scaled % row.total != 0);
            *y++ = shift_to_code(quotient, how->shift + 1, &how->output);
        }
    }
}

/* From units of 2^-30 to units of 2^-24. Squaring a number from 1 to 2 gives the next bit. */
static int64_t logarithm(int64_t total)
{
    int64_t result = 0;
    for (; total >> 31; total >>= 1)
        result++;
    for (int32_t i = 0; i < 24; i++) {
        total = total * total >> 30;
        const int64_t bit = total >> 31;
        total >>= bit;
        result = 2 * result + bit;
    }
    return result;
}

void og_int8_log_softmax(const og_int8_exponentials *how, int32_t rows, int32_t width,
                         const code *x, code *y)
{
    for (int32_t r = 0; r < rows; r++) {
        const row_sum row = sum_row(how->table, x, width);
        const int64_t offset = logarithm(row.total) * how->sum_multiplier;
        for (int32_t i = 0; i < width; i++) {
            const int64_t total = (*x++ - row.max) * how->multiplier - offset;
            *y++ = shift_to_code(total, how->shift, &how->output);
        }
    }
}
