/* W8A32 kernels, and the float ops that stand between them. Link with -lm. */
#include <math.h>

#include "opgauge_kernels.h"

/* A weight's scale is applied once, to the sum. */
static float dot(const float *x, const int8_t *weights, int32_t count)
{
    float sum = 0;
    for (int32_t i = 0; i < count; i++)
        sum += x[i] * (float)weights[i];
    return sum;
}

static float finish(const og_w8a32_layer *layer, int32_t channel, float sum)
{
    const float scaled = sum * layer->weight_scale;
    return layer->bias ? scaled + (float)layer->bias[channel] * layer->bias_scale : scaled;
}

static float project(const og_w8a32_layer *layer, int32_t channel, const float *x)
{
    return finish(layer, channel, dot(x, layer->weights + channel * layer->inputs, layer->inputs));
}

void og_w8a32_linear(const og_w8a32_layer *layer, int32_t rows, const float *x, float *y)
{
    for (int32_t row = 0; row < rows; row++, x += layer->inputs)
        for (int32_t c = 0; c < layer->outputs; c++)
            *y++ = project(layer, c, x);
}

void og_w8a32_conv(const og_w8a32_layer *layer, const og_span *span, int32_t batch, int32_t groups,
                   const float *x, float *y)
{
    const int32_t channels = groups * layer->inputs, group_outputs = layer->outputs / groups;
    for (int32_t n = 0; n < batch; n++, x += span->input * channels)
        for (int32_t c = 0; c < layer->outputs; c++) {
            const float *group = x + c / group_outputs * layer->inputs;
            for (int32_t step = 0; step < span->output; step++) {
                float sum = 0;
                for (int32_t k = 0; k < span->kernel; k++) {
                    const int32_t at = og_tap(span, step, k), row = k * layer->outputs + c;
                    if (at >= 0)
                        sum += dot(group + at * channels, layer->weights + row * layer->inputs,
                                   layer->inputs);
                }
                *y++ = finish(layer, c, sum);
            }
        }
}

/* `x` is the first plane of the channel's group. */
static float filter(const og_w8a32_layer *layer, const og_window *window, const float *x,
                    int32_t channel, int32_t oy, int32_t ox)
{
    const int32_t plane = window->y.input * window->x.input;
    float sum = 0;
    for (int32_t ky = 0; ky < window->y.kernel; ky++)
        for (int32_t kx = 0; kx < window->x.kernel; kx++) {
            const int32_t row = og_tap(&window->y, oy, ky), column = og_tap(&window->x, ox, kx);
            if (row < 0 || column < 0)
                continue;
            const int32_t tap = ky * window->x.kernel + kx, at = row * window->x.input + column;
            const int8_t *weights = layer->weights + (tap * layer->outputs + channel) * layer->inputs;
            for (int32_t i = 0; i < layer->inputs; i++)
                sum += x[i * plane + at] * (float)weights[i];
        }
    return finish(layer, channel, sum);
}

void og_w8a32_conv2d(const og_w8a32_layer *layer, const og_window *window, const float *x,
                     float *y)
{
    const int32_t plane = window->y.input * window->x.input;
    const int32_t group_outputs = layer->outputs / (window->channels / layer->inputs);
    for (int32_t n = 0; n < window->batch; n++, x += window->channels * plane)
        for (int32_t c = 0; c < layer->outputs; c++) {
            const float *group = x + c / group_outputs * layer->inputs * plane;
            for (int32_t oy = 0; oy < window->y.output; oy++)
                for (int32_t ox = 0; ox < window->x.output; ox++)
                    *y++ = filter(layer, window, group, c, oy, ox);
        }
}

/* A step reads its state from the step before it in `y`, so it needs no scratch memory. */
void og_w8a32_gru(const og_w8a32_layer *input, const og_w8a32_layer *hidden, int32_t batch,
                  int32_t steps, const float *x, const float *state, float *y)
{
    const int32_t size = hidden->inputs;
    for (int32_t n = 0; n < batch; n++) {
        const float *h = state + n * size;
        for (int32_t step = 0; step < steps; step++, x += input->inputs, h = y, y += size)
            for (int32_t r = 0, z = size, c = 2 * size; r < size; r++, z++, c++) {
                const float reset = og_sigmoid(project(input, r, x) + project(hidden, r, h));
                const float update = og_sigmoid(project(input, z, x) + project(hidden, z, h));
                const float candidate = tanhf(project(input, c, x) + reset * project(hidden, c, h));
                y[r] = (1 - update) * candidate + update * h[r];
            }
    }
}

void og_w8a32_lstm(const og_w8a32_layer *input, const og_w8a32_layer *hidden, int32_t batch,
                   int32_t steps, const float *x, const float *state, const float *cell, float *y)
{
    const int32_t size = hidden->inputs, to_cells = batch * steps * size;
    for (int32_t n = 0; n < batch; n++) {
        const float *h = state + n * size, *c = cell + n * size;
        for (int32_t step = 0; step < steps; step++, x += input->inputs, y += size) {
            for (int32_t i = 0; i < size; i++) {
                float gate[4];
                for (int32_t g = 0, row = i; g < 4; g++, row += size)
                    gate[g] = project(input, row, x) + project(hidden, row, h);
                y[to_cells + i] = og_sigmoid(gate[1]) * c[i] + og_sigmoid(gate[0]) * tanhf(gate[2]);
                y[i] = og_sigmoid(gate[3]) * tanhf(y[to_cells + i]);
            }
            h = y;
            c = y + to_cells;
        }
    }
}

float og_sigmoid(float x)
{
    return 1 / (1 + expf(-x));
}

float og_silu(float x)
{
    return x * og_sigmoid(x);
}

float og_gelu(float x)
{
    return 0.5f * x * erfcf(-0.70710678f * x);
}

float og_gelu_tanh(float x)
{
    return 0.5f * x * (1 + tanhf(0.79788456f * (x + 0.044715f * x * x * x)));
}

float og_rsqrt(float x)
{
    return 1 / sqrtf(x);
}

float og_hardsigmoid(float x)
{
    return x <= -3 ? 0 : x >= 3 ? 1 : (x + 3) / 6;
}

float og_hardswish(float x)
{
    return x * og_hardsigmoid(x);
}

void og_float_map(int32_t count, float (*function)(float), const float *x, float *y)
{
    for (int32_t i = 0; i < count; i++)
        y[i] = function(x[i]);
}

void og_float_clamp(int32_t count, float min, float max, const float *x, float *y)
{
    for (int32_t i = 0; i < count; i++) {
        const float raised = x[i] < min ? min : x[i];
        y[i] = raised > max ? max : raised;
    }
}

void og_float_leaky_relu(int32_t count, float slope, const float *x, float *y)
{
    for (int32_t i = 0; i < count; i++)
        y[i] = x[i] > 0 ? x[i] : x[i] * slope;
}

void og_float_copy(const og_axis *axes, int32_t rank, const float *a, float *b)
{
    const og_axis last = axes[rank - 1];
    int32_t from, to;
    for (int32_t row = 0; og_row(axes, rank, row, &from, &to); row++)
        for (int32_t i = 0; i < last.size; i++)
            b[to + i * last.b_step] = a[from + i * last.a_step];
}

void og_float_binary(char sign, const og_axis *axes, int32_t rank, const float *a, const float *b,
                     float *y)
{
    const og_axis last = axes[rank - 1];
    int32_t at_a, at_b;
    for (int32_t row = 0; og_row(axes, rank, row, &at_a, &at_b); row++)
        for (int32_t i = 0; i < last.size; i++, at_a += last.a_step, at_b += last.b_step) {
            const float p = a[at_a], q = b[at_b];
            *y++ = sign == '+' ? p + q : sign == '-' ? p - q : sign == '*' ? p * q : p / q;
        }
}

void og_float_mean(int32_t rows, int32_t width, const float *x, float *y)
{
    for (int32_t row = 0; row < rows; row++) {
        float sum = 0;
        for (int32_t i = 0; i < width; i++)
            sum += *x++;
        y[row] = sum / (float)width;
    }
}

void og_float_softmax(int32_t rows, int32_t width, int logarithm, const float *x, float *y)
{
    for (int32_t row = 0; row < rows; row++, x += width, y += width) {
        float max = x[0], sum = 0;
        for (int32_t i = 1; i < width; i++)
            max = x[i] > max ? x[i] : max;
        for (int32_t i = 0; i < width; i++)
            sum += expf(x[i] - max);
        const float offset = logarithm ? logf(sum) : 0;
        for (int32_t i = 0; i < width; i++)
            y[i] = logarithm ? x[i] - max - offset : expf(x[i] - max) / sum;
    }
}

void og_float_layer_norm(int32_t rows, int32_t width, float eps, const float *weight,
                         const float *bias, const float *x, float *y)
{
    for (int32_t row = 0; row < rows; row++, x += width, y += width) {
        float mean, squares = 0;
        og_float_mean(1, width, x, &mean);
        for (int32_t i = 0; i < width; i++)
            squares += (x[i] - mean) * (x[i] - mean);
        const float factor = og_rsqrt(squares / (float)width + eps);
        for (int32_t i = 0; i < width; i++)
            y[i] = (x[i] - mean) * factor * (weight ? weight[i] : 1) + (bias ? bias[i] : 0);
    }
}

typedef struct {
    float max, sum;
    int32_t count;
} pooled;

/* One window of a plane. As in PyTorch, NaN wins a maximum. */
static pooled gather(const og_window *window, const float *x, int32_t oy, int32_t ox)
{
    pooled found = {-INFINITY, 0, 0};
    for (int32_t ky = 0; ky < window->y.kernel; ky++)
        for (int32_t kx = 0; kx < window->x.kernel; kx++) {
            const int32_t row = og_tap(&window->y, oy, ky), column = og_tap(&window->x, ox, kx);
            if (row < 0 || column < 0)
                continue;
            const float value = x[row * window->x.input + column];
            found.max = value > found.max || isnan(value) ? value : found.max;
            found.sum += value;
            found.count++;
        }
    return found;
}

void og_float_max_pool(const og_window *window, const float *x, float *y)
{
    const int32_t plane = window->y.input * window->x.input;
    for (int32_t n = 0; n < window->batch * window->channels; n++, x += plane)
        for (int32_t oy = 0; oy < window->y.output; oy++)
            for (int32_t ox = 0; ox < window->x.output; ox++)
                *y++ = gather(window, x, oy, ox).max;
}

void og_float_average_pool(const og_window *window, int count_padding, int32_t divisor,
                           const float *x, float *y)
{
    const int32_t plane = window->y.input * window->x.input;
    for (int32_t n = 0; n < window->batch * window->channels; n++, x += plane)
        for (int32_t oy = 0; oy < window->y.output; oy++)
            for (int32_t ox = 0; ox < window->x.output; ox++) {
                const pooled found = gather(window, x, oy, ox);
                const float padded =
                    (float)og_padded_taps(&window->y, oy) * (float)og_padded_taps(&window->x, ox);
                const float taps = count_padding ? padded : (float)found.count;
                *y++ = found.sum / (divisor ? (float)divisor : taps);
            }
}
