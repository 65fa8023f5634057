/* The device's side of opgauge: what an export holds, and the loop that gives it to your kernel.
 *
 * C99 or C++. This header needs no file system, heap or stdio: it runs the C arrays of
 * `opgauge export --format c`, and prints the outputs as text. For files, see opgauge_files.h.
 * RAM is needed only for one call's outputs. You may copy these headers into your tree.
 */
#ifndef OPGAUGE_H
#define OPGAUGE_H

#include <math.h> /* INFINITY and NAN; no function */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define OG_VERSION 1 /* of the export */

/* What your kernels may count on even under --hostile. Define them before you include this. */
#ifndef OG_ALIGNMENT
#define OG_ALIGNMENT 1 /* every buffer starts at a multiple of this, and of its element's size */
#endif
#ifndef OG_READ_SLACK
#define OG_READ_SLACK 0 /* so many bytes after a buffer may be read */
#endif
#if OG_ALIGNMENT < 1 || 64 % OG_ALIGNMENT || OG_READ_SLACK < 0 || OG_READ_SLACK > 128
#error "OG_ALIGNMENT must be a power of two up to 64, and OG_READ_SLACK at most 128"
#endif

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "opgauge's files are little-endian"
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
  OG_F32, OG_F16, OG_BF16, OG_F64, OG_INT8, OG_INT16, OG_INT32, OG_INT64,
  OG_UINT8, OG_UINT16, OG_UINT32, OG_UINT64, OG_BOOL, OG_OTHER
} og_dtype;

typedef struct og_tensor {
  const char *name; /* in the graph */
  og_dtype dtype;
  size_t rank;
  const size_t *shape;
  size_t count, size;               /* elements and bytes */
  void *data;                       /* row-major; only an output's may be written */
  const struct og_packing *packing; /* NULL, unless `data` holds packed codes */
  const char *file;
} og_tensor;

/* With the codec "affine", a weight is scale * (code - zero_point), in groups along the last axis.
 * `data` holds code - quant_min in `bits` bits each, lowest bits first. */
typedef struct og_packing {
  const char *codec;
  size_t rank;
  const size_t *shape; /* of the codes */
  int bits, group_size, quant_min, quant_max;
  const og_tensor *scales, *zero_points; /* `zero_points` may be NULL */
} og_packing;

/* A part of the manifest's JSON. Text keeps JSON's escapes, and true and false are 1 and 0. */
typedef enum { OG_NONE, OG_NUMBER, OG_TEXT, OG_LIST, OG_MAP } og_kind;
typedef struct og_value {
  const char *key; /* in a map */
  og_kind kind;
  const char *text;
  double number;
  int64_t integer;
  size_t count;
  const struct og_value *items;
} og_value;

typedef struct {
  const char *name, *status_file;
  size_t constant_count;
  const og_tensor *constants;
  const og_value *graph;
} og_method;

typedef struct {
  const og_method *method;
  size_t number;     /* among the method's calls: at 0, pack its weights */
  int starts_sample; /* if set, forget all state */
  size_t input_count;
  const og_tensor *inputs;
  size_t output_count;
  const og_tensor *outputs;
} og_call;

typedef struct {
  const char *name;
  size_t method_count;
  const og_method *methods;
  size_t call_count;
  const og_call *calls;
} og_package;

/* An export's package.c defines it. To link several, compile each with -Dopgauge_package=NAME. */
extern const og_package opgauge_package;

/* ---- Your kernel: it fills the outputs of one call, and returns one of these three. ---- */

/* The outputs come shaped, and zeroed unless the run is hostile. They and the inputs are valid
 * during the call, and constants until another method is called. Inputs are not the kernel's to
 * change, unless the method keeps state. og_decline gives the verdict `unsupported` and og_fail
 * gives `error`; the reason must outlive the call.
 *
 * Under --hostile each call is made several times, so at number 0 free what an earlier one has
 * prepared. The kernel may decline any attempt but the first. */

typedef struct { const char *verdict, *reason; } og_status;
typedef og_status og_kernel(const og_call *call);

static inline og_status og__status(const char *verdict, const char *reason) {
  og_status status = {verdict, reason};
  return status;
}
static inline og_status og_done(void) { return og__status(NULL, NULL); }
static inline og_status og_decline(const char *why) { return og__status("unsupported ", why); }
static inline og_status og_fail(const char *why) { return og__status("error ", why); }

/* ---- Reading the graph. What isn't there is a value of the kind OG_NONE. ---- */

static inline const og_value *og_item(const og_value *list, size_t index) {
  static const og_value none = {NULL, OG_NONE, NULL, 0, 0, 0, NULL};
  return index < list->count ? &list->items[index] : &none;
}

static inline const og_value *og_field(const og_value *map, const char *key) {
  size_t i = map->kind == OG_MAP ? 0 : map->count;
  while (i < map->count && strcmp(map->items[i].key, key)) i++;
  return og_item(map, i);
}

static inline int og_equals(const og_value *value, const char *text) {
  return value->kind == OG_TEXT && !strcmp(value->text, text);
}

static inline double og_number(const og_value *value) {
  const og_value *special = og_field(value, "float");
  if (special->kind == OG_NONE) return value->number;
  if (og_equals(special, "nan")) return (double)NAN;
  return (double)(og_equals(special, "inf") ? INFINITY : -INFINITY);
}

static inline const og_value *og_nodes(const og_call *call) {
  return og_field(call->method->graph, "nodes");
}

/* The graph's node if it has just one, and that is `op`, such as "aten.linear.default"; or NULL. */
static inline const og_value *og_lone_node(const og_call *call, const char *op) {
  const og_value *node = og_item(og_nodes(call), 0);
  return og_nodes(call)->count == 1 && og_equals(og_field(node, "op"), op) ? node : NULL;
}

static inline const og_value *og_arg(const og_value *node, const char *parameter) {
  return og_field(og_field(node, "args"), parameter);
}

/* The input or constant that a node is given. NULL for none, and for another node's result. */
static inline const og_tensor *og_tensor_arg(const og_call *call, const og_value *node,
                                             const char *parameter) {
  const og_value *name = og_field(og_arg(node, parameter), "ref");
  for (size_t i = 0; i < call->input_count; i++)
    if (og_equals(name, call->inputs[i].name)) return &call->inputs[i];
  for (size_t i = 0; i < call->method->constant_count; i++)
    if (og_equals(name, call->method->constants[i].name)) return &call->method->constants[i];
  return NULL;
}

/* ---- Elements of any dtype, for kernels that have no f16 or bf16 of their own. ---- */

static inline float og__float(uint32_t bits) { float x; memcpy(&x, &bits, 4); return x; }
static inline uint32_t og__bits(float x) { uint32_t bits; memcpy(&bits, &x, 4); return bits; }

static inline uint32_t og__shift_to_even(uint32_t bits, uint32_t shift) {
  return (bits + ((uint32_t)1 << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}

static inline float og_from_bf16(uint16_t bits) { return og__float((uint32_t)bits << 16); }
static inline uint16_t og_to_bf16(float x) {
  uint32_t bits = og__bits(x);
  return (uint16_t)((bits & 0x7fffffff) > 0x7f800000 ? 0x7fc0 : og__shift_to_even(bits, 16));
}

static inline float og_from_f16(uint16_t bits) {
  uint32_t sign = (uint32_t)(bits & 0x8000) << 16, size = bits & 0x7fffu;
  if (size < 0x400) return og__float(sign | og__bits((float)size / 16777216.0f));
  return og__float(sign | ((size << 13) + (size < 0x7c00 ? 0x38000000u : 0x70000000u)));
}

static inline uint16_t og_to_f16(float x) {
  uint32_t size = og__bits(x) & 0x7fffffff, exponent = size >> 23, half = 0;
  if (size >= 0x47800000) half = size > 0x7f800000 ? 0x7e00 : 0x7c00;
  else if (exponent > 112) half = og__shift_to_even(size - 0x38000000, 13);
  else if (exponent > 101) half = og__shift_to_even((size & 0x7fffff) | 0x800000, 126 - exponent);
  return (uint16_t)((og__bits(x) >> 16 & 0x8000) | half);
}

#define OG__PLAIN_DTYPES(X) \
  X(OG_F32, float) X(OG_F64, double) X(OG_INT8, int8_t) X(OG_INT16, int16_t) X(OG_INT32, int32_t) \
  X(OG_INT64, int64_t) X(OG_UINT8, uint8_t) X(OG_UINT16, uint16_t) X(OG_UINT32, uint32_t) \
  X(OG_UINT64, uint64_t) X(OG_BOOL, uint8_t)

static inline double og_get(const og_tensor *t, size_t i) {
  switch (t->dtype) {
#define OG__GET(dtype, type) case dtype: return (double)((const type *)t->data)[i];
    OG__PLAIN_DTYPES(OG__GET)
    case OG_F16: return (double)og_from_f16(((const uint16_t *)t->data)[i]);
    case OG_BF16: return (double)og_from_bf16(((const uint16_t *)t->data)[i]);
    default: return (double)NAN;
  }
}

/* Floats are rounded to nearest, ties to even. For an integer dtype, round and clamp it first. */
static inline void og_set(const og_tensor *t, size_t i, double x) {
  switch (t->dtype) {
#define OG__SET(dtype, type) case dtype: ((type *)t->data)[i] = (type)x; break;
    OG__PLAIN_DTYPES(OG__SET)
    case OG_F16: ((uint16_t *)t->data)[i] = og_to_f16((float)x); break;
    case OG_BF16: ((uint16_t *)t->data)[i] = og_to_bf16((float)x); break;
    default: break;
  }
}

/* ---- Running. Names with two underscores are internal. ---- */

typedef void og_put_char(char c);

struct og__runner;
typedef struct og__hook { /* calls the kernel in the runner's place: see opgauge_hostile.h */
  og_status (*call)(struct og__hook *, const struct og__runner *, const og_call *);
} og__hook;

typedef struct og__runner {
  og_kernel *kernel;
  void (*send)(const struct og__runner *, const char *file, const char *head, const void *, size_t);
  og_put_char *put;
  const char *folder;
  const og_method *stopped; /* the method that the kernel last declined or failed, and how */
  og_status status;
  og__hook *hook;
  size_t alignment, read_slack;
} og__runner;

static inline int og__keeps_state(const og_method *method) {
  return og_field(method->graph, "state")->count || og_field(method->graph, "write_backs")->count;
}

/* FNV-1a, since a board may have no room for a copy of the inputs. */
static inline uint32_t og__hash_inputs(const og_call *call) {
  uint32_t hash = 2166136261u;
  for (size_t i = 0; i < call->input_count; i++)
    for (size_t at = 0; at < call->inputs[i].size; at++)
      hash = (hash ^ ((const volatile uint8_t *)call->inputs[i].data)[at]) * 16777619u;
  return hash;
}

static inline og_status og__plain_call(const og__runner *r, const og_call *call) {
  uint32_t before = og__hash_inputs(call);
  og_status status = r->kernel(call);
  if (status.verdict || og__keeps_state(call->method) || og__hash_inputs(call) == before)
    return status;
  return og_fail("the kernel overwrote an input; --hostile says which");
}

static inline void og__run_call(og__runner *r, const og_call *call) {
  const og_method *method = call->method;
  if (r->stopped == method) return;
  /* The rest of a sample can't run without the state that a stopped call would have left. */
  if (!r->stopped || call->starts_sample) {
    /* Sent first, so that a crash isn't taken for a method that was left out. */
    if (call->number == 0) r->send(r, method->status_file, "started", "", 0);
    for (size_t i = 0; i < call->output_count; i++)
      memset(call->outputs[i].data, 0, call->outputs[i].size);
    r->status = r->hook ? r->hook->call(r->hook, r, call) : og__plain_call(r, call);
  }
  r->stopped = r->status.verdict ? method : NULL;
  const char *reason = r->status.reason ? r->status.reason : "";
  if (r->stopped) r->send(r, method->status_file, r->status.verdict, reason, strlen(reason));
  for (size_t i = 0; !r->stopped && i < call->output_count; i++)
    r->send(r, call->outputs[i].file, "", call->outputs[i].data, call->outputs[i].size);
}

static inline uint32_t og__crc(uint32_t crc, uint8_t byte) {
  crc ^= byte;
  for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xedb88320u : 0u);
  return crc;
}

static inline void og__put_text(og_put_char *put, const char *text) { while (*text) put(*text++); }
static inline void og__put_hex(og_put_char *put, uint32_t bits, int digits) {
  while (digits--) put("0123456789abcdef"[bits >> 4 * digits & 15]);
}

static inline void og__print(const og__runner *r, const char *file, const char *head,
                             const void *data, size_t size) {
  uint32_t crc = 0xffffffffu;
  size_t start = strlen(head);
  og__put_text(r->put, "\n@og1 begin ");
  og__put_text(r->put, file);
  while (*file) crc = og__crc(crc, (uint8_t)*file++);
  for (size_t i = 0; i < start + size; i++) {
    uint8_t byte = i < start ? (uint8_t)head[i] : ((const uint8_t *)data)[i - start];
    if (i % 32 == 0) og__put_text(r->put, "\n@og1 ");
    og__put_hex(r->put, byte, 2);
    crc = og__crc(crc, byte);
  }
  og__put_text(r->put, "\n@og1 end ");
  og__put_hex(r->put, ~crc, 8);
  r->put('\n');
}

/* Make every call of a package, and print the outputs through `put` for `opgauge check`. */
static inline void og_run_arrays(const og_package *package, og_kernel *kernel, og_put_char *put) {
  og__runner runner = {kernel, og__print, put, NULL, NULL, {NULL, NULL},
                       NULL, OG_ALIGNMENT, OG_READ_SLACK};
  /* A hostile export brings its harness in a graph, so that og_package is the same for all. */
  if (package->method_count)
    runner.hook = (og__hook *)(uintptr_t)og_field(package->methods->graph, "og__hook")->text;
  for (size_t i = 0; i < package->call_count; i++) og__run_call(&runner, &package->calls[i]);
}

#ifdef __cplusplus
}
#endif
#endif
