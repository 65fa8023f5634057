/* opgauge.h for a device with files. It runs an export in the format npy or raw:
 *
 *     int main(int argc, char **argv) { return og_main(argc, argv, my_kernel); }
 *
 * Only one method's constants and one call's tensors are in memory at a time. Each is a block of
 * its own from malloc, so a sanitizer sees a kernel that runs past one.
 */
#ifndef OPGAUGE_FILES_H
#define OPGAUGE_FILES_H

#include <stdio.h>
#include <stdlib.h>

#include "opgauge.h"
#include "opgauge_guards.h"
#include "opgauge_hostile.h"

#ifdef __cplusplus
extern "C" {
#endif

static inline void og__require(int holds, const char *problem, const char *subject) {
  if (holds) return;
  fprintf(stderr, "opgauge: %s %s\n", problem, subject);
  exit(2);
}

static inline void *og__zeros(size_t count, size_t size) {
  void *block = calloc(count ? count : 1, size);
  og__require(block != NULL, "out of", "memory");
  return block;
}

/* ---- Files ---- */

static inline FILE *og__open(const char *folder, const char *name, const char *mode) {
  size_t room = strlen(folder) + strlen(name) + 2;
  char *path = (char *)og__zeros(room, 1);
  snprintf(path, room, "%s/%s", folder, name);
  FILE *stream = fopen(path, mode);
  og__require(stream != NULL, *mode == 'r' ? "can't read" : "can't write", path);
  free(path);
  return stream;
}

static inline void og__write(const og__runner *r, const char *file, const char *head,
                             const void *data, size_t size) {
  FILE *stream = og__open(r->folder, file, "wb");
  int whole = fputs(head, stream) != EOF && fwrite(data, 1, size, stream) == size;
  og__require(!fclose(stream) && whole, "can't write all of", file);
}

static inline void og__read(const char *folder, og_tensor *tensor) {
  FILE *stream = og__open(folder, tensor->file, "rb");
  unsigned char head[10] = {0}; /* of a .npy file; it ends with the size of the text to skip */
  if (!strcmp(strrchr(tensor->file, '.'), ".npy") && fread(head, 1, 10, stream) == 10)
    fseek(stream, head[8] | (long)head[9] << 8, SEEK_CUR);
  int whole = fread(tensor->data, 1, tensor->size, stream) == tensor->size;
  og__require(whole && fgetc(stream) == EOF, "the manifest gives another size for", tensor->file);
  fclose(stream);
}

/* ---- The manifest's JSON. Text is left in place, and ended where its closing quote was. ---- */

static inline void og__expect(int holds) { og__require(holds, "damaged", "manifest.json"); }

static inline int og__take(char **at, const char *word) {
  *at += strspn(*at, " \t\r\n");
  if (strncmp(*at, word, strlen(word))) return 0;
  *at += strlen(word);
  return 1;
}

static inline const char *og__rest_of_text(char **at) {
  char *start = *at, *end = start;
  for (; *end != '"'; end++) {
    if (*end == '\\') end++;
    og__expect(*end != 0);
  }
  *end = 0;
  *at = end + 1;
  return start;
}

static inline og_value og__parse(char **at, int depth) {
  og_value value = {NULL, OG_NUMBER, NULL, 0, 0, 0, NULL};
  og__expect(depth < 256);
  if (og__take(at, "null")) value.kind = OG_NONE;
  else if (og__take(at, "true")) value.number = 1, value.integer = 1;
  else if (og__take(at, "\"")) value.kind = OG_TEXT, value.text = og__rest_of_text(at);
  else if (og__take(at, "[")) value.kind = OG_LIST;
  else if (og__take(at, "{")) value.kind = OG_MAP;
  else if (!og__take(at, "false")) {
    char *start = *at, *end;
    value.number = strtod(start, at);
    value.integer = strtoll(start, &end, 10);
    og__expect(*at != start);
    if (end != *at) /* it has a fraction or an exponent */
      value.integer = value.number > -9e18 && value.number < 9e18 ? (int64_t)value.number : 0;
  }
  og_value *items = NULL;
  while (value.kind >= OG_LIST && !og__take(at, value.kind == OG_MAP ? "}" : "]")) {
    const char *key = NULL;
    og__expect(!value.count || og__take(at, ","));
    if (value.kind == OG_MAP) {
      og__expect(og__take(at, "\""));
      key = og__rest_of_text(at);
      og__expect(og__take(at, ":"));
    }
    if (!(value.count & (value.count + 1))) /* full, at 0, 1, 3, 7 and so on */
      items = (og_value *)realloc(items, (2 * value.count + 1) * sizeof *items);
    og__require(items != NULL, "out of", "memory");
    items[value.count] = og__parse(at, depth + 1);
    items[value.count++].key = key;
  }
  value.items = items;
  return value;
}

static inline void og__free(const void *block) { free((void *)(uintptr_t)block); }

static inline void og__free_items(const og_value *value) {
  for (size_t i = 0; i < value->count; i++) og__free_items(&value->items[i]);
  og__free(value->items);
}

/* ---- From the manifest to the types of opgauge.h ---- */

static inline const char *og__text(const og_value *map, const char *key) {
  return og_field(map, key)->kind == OG_TEXT ? og_field(map, key)->text : "";
}

static inline const size_t *og__shape(const og_value *entry, size_t *rank) {
  const og_value *sizes = og_field(entry, "shape");
  size_t *shape = (size_t *)og__zeros(*rank = sizes->count, sizeof *shape);
  for (size_t i = 0; i < *rank; i++) shape[i] = (size_t)sizes->items[i].integer;
  return shape;
}

static inline void og__free_tensors(const og_tensor *tensors, size_t count) {
  for (size_t i = 0; tensors && i < count; i++) {
    const og_packing *packing = tensors[i].packing;
    if (packing) {
      og__free_tensors(packing->scales, 1);
      og__free_tensors(packing->zero_points, 1);
      og__free(packing->shape);
    }
    og__free(packing), og__free(tensors[i].shape), og__free(tensors[i].data);
  }
  og__free(tensors);
}

/* With no `folder`, they are outputs. Those are sent as .bin files, which opgauge always takes. */
static inline const og_tensor *og__tensors(const og_value *entries, size_t n, const char *folder) {
  static const struct { const char *name; size_t size; } dtypes[] = { /* as og_dtype orders them */
      {"f32", 4}, {"f16", 2}, {"bf16", 2}, {"f64", 8}, {"int8", 1}, {"int16", 2}, {"int32", 4},
      {"int64", 8}, {"uint8", 1}, {"uint16", 2}, {"uint32", 4}, {"uint64", 8}, {"bool", 1}};
  if (!n || entries->kind == OG_NONE) return NULL;
  og_tensor *tensors = (og_tensor *)og__zeros(n, sizeof *tensors);
  for (og_tensor *t = tensors; t < tensors + n; t++, entries++) {
    const og_value *packed = og_field(entries, "packed"), *dtype = og_field(entries, "dtype");
    int code = 0;
    while (code < OG_OTHER && !og_equals(dtype, dtypes[code].name)) code++;
    t->name = og__text(entries, "name"), t->file = og__text(entries, "file");
    t->dtype = (og_dtype)code, t->shape = og__shape(entries, &t->rank), t->count = 1;
    for (size_t i = 0; i < t->rank; i++) t->count *= t->shape[i];
    size_t other_size = og_equals(dtype, "complex64") ? 8 : 1; /* or else a float8 */
    t->size = t->count * (code < OG_OTHER ? dtypes[code].size : other_size);
    t->data = og__zeros(t->size, 1);
    const char *suffix = strrchr(t->file, '.');
    og__expect(suffix && strlen(suffix) == 4);
    if (folder) og__read(folder, t);
    else memcpy((void *)(uintptr_t)suffix, ".bin", 4);
    if (packed->kind != OG_MAP) continue;
    og_packing *p = (og_packing *)og__zeros(1, sizeof *p);
    p->codec = og__text(packed, "codec"), p->shape = og__shape(packed, &p->rank);
    p->bits = (int)og_field(packed, "bits")->integer;
    p->group_size = (int)og_field(packed, "group_size")->integer;
    p->quant_min = (int)og_field(packed, "quant_min")->integer;
    p->quant_max = (int)og_field(packed, "quant_max")->integer;
    p->scales = og__tensors(og_field(packed, "scales"), 1, folder);
    p->zero_points = og__tensors(og_field(packed, "zero_points"), 1, folder);
    t->packing = p;
  }
  return tensors;
}

static inline void og__run_entry(og__runner *runner, const og_method *method, const og_value *entry,
                                 const char *folder) {
  const og_value *in = og_field(entry, "inputs"), *out = og_field(entry, "outputs");
  og_call call = {method, (size_t)og_field(entry, "number")->integer,
                  (int)og_field(entry, "starts_sample")->integer,
                  in->count, og__tensors(in->items, in->count, folder),
                  out->count, og__tensors(out->items, out->count, NULL)};
  og__run_call(runner, &call);
  og__free_tensors(call.inputs, in->count);
  og__free_tensors(call.outputs, out->count);
}

/* ---- The memory of a hostile export's harness ---- */

static inline void og__obtain(og__buffer *b, size_t size) {
#ifdef OG__HAS_GUARDS
  og__map(b, size);
  og__require(b->start != NULL, "out of", "memory");
#else
  b->block = og__zeros(size + OG__LINE, 1);
  b->start = (uint8_t *)b->block + (OG__LINE - (uintptr_t)b->block % OG__LINE);
  b->end = b->start + size;
#endif
}

static inline void og__release(og__buffer *b) {
#ifdef OG__HAS_GUARDS
  og__unmap(b);
#else
  free(b->block);
#endif
}

static inline size_t og__longest(const og_value *entries, const char *list) {
  size_t longest = 0;
  for (size_t i = 0; i < entries->count; i++) {
    size_t count = og_field(&entries->items[i], list)->count;
    if (count > longest) longest = count;
  }
  return longest;
}

static inline og__harness *og__start_harness(const og_value *manifest, const og_method *methods) {
  const og_value *entries = og_field(manifest, "methods"), *calls = og_field(manifest, "calls");
  size_t tensors = og__longest(entries, "constants") + og__longest(calls, "inputs") +
                   og__longest(calls, "outputs");
  og__harness *h = (og__harness *)og__zeros(1, sizeof *h);
  h->hook.call = og__hostile_call, h->methods = methods;
  h->states = (og__method_state *)og__zeros(entries->count, sizeof *h->states);
  h->room = (uint8_t *)og__zeros(3 * tensors + 1, OG__TABLE_BYTES); /* a packed one is three */
  h->obtain = og__obtain, h->release = og__release;
#ifdef OG__HAS_GUARDS
  h->has_guards = 1;
  og__watch_guards(h);
#endif
  return h;
}

static inline void og__end_harness(og__harness *h) {
#ifdef OG__HAS_GUARDS
  og__stop_watching();
#endif
  og__unload(h);
  free(h->states), free(h->room), free(h);
}

/* Make every call of the export in the folder `inputs`, and write into the folder `outputs`.
 * If a file can't be read or written, it says so and exits with status 2. */
static inline void og_run_files(const char *inputs, const char *outputs, og_kernel *kernel) {
  FILE *stream = og__open(inputs, "manifest.json", "rb");
  long size = fseek(stream, 0, SEEK_END) ? -1 : ftell(stream);
  og__expect(size >= 0 && !fseek(stream, 0, SEEK_SET));
  char *text = (char *)og__zeros((size_t)size + 1, 1), *at = text;
  og__expect(fread(text, 1, (size_t)size, stream) == (size_t)size);
  fclose(stream);
  const og_value manifest = og__parse(&at, 0);
  og__require(og_field(&manifest, "version")->integer == OG_VERSION,
              "this program was built for another version of the export in", inputs);
  og__require(!og_equals(og_field(&manifest, "format"), "c"),
              "export as npy or raw; there are only C arrays in", inputs);

  const og_value *entries = og_field(&manifest, "methods"), *calls = og_field(&manifest, "calls");
  og_method *methods = (og_method *)og__zeros(entries->count, sizeof *methods), *loaded = NULL;
  og__harness *harness =
      og_field(&manifest, "hostile")->integer ? og__start_harness(&manifest, methods) : NULL;
  og__runner runner = {kernel, og__write, NULL, outputs, NULL, {NULL, NULL},
                       harness ? &harness->hook : NULL, OG_ALIGNMENT, OG_READ_SLACK};
  for (size_t i = 0; i < calls->count; i++) {
    size_t index = (size_t)og_field(&calls->items[i], "method")->integer;
    og__expect(index < entries->count);
    if (loaded != &methods[index]) {
      const og_value *entry = &entries->items[index], *constants = og_field(entry, "constants");
      if (harness) og__unload(harness);
      if (loaded) og__free_tensors(loaded->constants, loaded->constant_count);
      loaded = &methods[index];
      loaded->name = og__text(entry, "name"), loaded->status_file = og__text(entry, "status_file");
      loaded->graph = og_field(entry, "graph"), loaded->constant_count = constants->count;
      loaded->constants = og__tensors(constants->items, constants->count, inputs);
    }
    og__run_entry(&runner, loaded, &calls->items[i], inputs);
  }
  if (harness) og__end_harness(harness);
  if (loaded) og__free_tensors(loaded->constants, loaded->constant_count);
  og__free_items(&manifest);
  free(methods), free(text);
}

/* A whole `main`, for: opgauge check PATH --command 'PROGRAM {inputs} {outputs}' */
static inline int og_main(int argc, char **argv, og_kernel *kernel) {
  og__require(argc == 3, "give two folders:", "an export of one package, and one for the outputs");
  og_run_files(argv[1], argv[2], kernel);
  return 0;
}

#ifdef __cplusplus
}
#endif
#endif
