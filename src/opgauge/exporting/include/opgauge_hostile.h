/* The harness behind --hostile. Everything here is internal; docs/devices.md has the rules.
 *
 * The kernel gets copies of the tensors, and each call is made several times, in these attempts:
 *
 *     dirty       aligned buffers, and outputs full of NaN. Its outputs are the call's.
 *     zeroed      the same with zeros, which tells `+=` from a NaN that was computed
 *     misaligned  at a method's first call each buffer alone, to name the culprit; then all
 *     at_end      each buffer ends at a guard page, if the system has them
 *
 * A buffer whose size is a multiple of 16 can't be misaligned and end at a page at once. That is
 * why a tensor has three copies, each between canaries:
 *
 *     guard | aligned ..... ..... misaligned ..... ..... at_end | guard
 *
 * A misaligned buffer starts one element after a 64-byte line. The canaries, the inputs and the
 * constants are checked after each attempt. Results may differ between attempts, as when a sum
 * follows the alignment, and the one farthest from the reference is judged. A method that keeps
 * state gets only the last attempt. On a bare board, each tensor takes 1.4 kB beside its copies.
 */
#ifndef OPGAUGE_HOSTILE_H
#define OPGAUGE_HOSTILE_H

#include "opgauge.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { OG__ALIGNED, OG__MISALIGNED, OG__AT_END, OG__PLACES };
enum { OG__LINE = 64, OG__MARGIN = 128, OG__GRANULE = 1 << 16, OG__MOST_ALONE = 16 };
enum { OG__TABLE_BYTES = 512 }; /* enough `room` for one tensor, without its copies */

typedef struct og__buffer {
  const char *role, *name;
  const og_tensor *source;
  og_tensor *shown; /* what the kernel sees; its data is one of the copies */
  int is_output;
  void *block; /* for `release` */
  uint8_t *start, *end, *copies[OG__PLACES];
  uint8_t *volatile touched; /* the first address in a guard that the kernel used */
  struct og__buffer *next;
} og__buffer;

typedef struct {
  og_method shown;
  og_status fault;
  char words[80];
} og__method_state;

typedef struct og__harness {
  og__hook hook;
  const og_method *methods;
  og__method_state *states; /* one for each method */
  uint8_t *room;            /* for the tables; and for the copies, if there is no `obtain` */
  int has_guards;
  void (*obtain)(og__buffer *, size_t size), (*release)(og__buffer *);
  size_t used, used_by_constants;
  const og_method *loaded;
  og__buffer *buffers, *constants; /* a list: the call's, and then the method's */
  const og__runner *runner;
} og__harness;

/* Enough `room` for tensors with so many bytes in all, and their copies. */
#define OG__ROOM(tensors, bytes) \
  (((tensors) + 1) * (OG__TABLE_BYTES + 5 * OG__LINE + 4 * OG__MARGIN) + 2 * (bytes))

/* ---- Making the copies ---- */

static inline size_t og__round_up(size_t n, size_t unit) { return (n + unit - 1) / unit * unit; }

static inline void *og__reserve(og__harness *h, size_t size) {
  uint8_t *block = h->room + h->used;
  block += (OG__LINE - (uintptr_t)block % OG__LINE) % OG__LINE;
  h->used = (size_t)(block - h->room) + size;
  return memset(block, 0, size);
}

/* Around an input it reads as NaN, so a stray read spoils the result even with no guard page.
 * Around an output it is a number, since adding to a NaN would leave it unchanged. */
static inline uint8_t og__canary(const og__buffer *b) { return b->is_output ? 0xa5 : 0xff; }

static inline uint8_t *og__margin_start(const og__buffer *b, uint8_t *copy) {
  return copy - b->start > OG__MARGIN ? copy - OG__MARGIN : b->start;
}
static inline uint8_t *og__margin_end(const og__buffer *b, uint8_t *copy) {
  uint8_t *end = copy + b->source->size;
  return b->end - end > OG__MARGIN ? end + OG__MARGIN : b->end;
}

static inline void og__place_copies(og__harness *h, og__buffer *b) {
  size_t size = b->source->size, span = og__round_up(size, OG__LINE) + OG__LINE + 2 * OG__MARGIN;
  size_t step = size ? size / b->source->count : 8, places = h->has_guards ? 3 : 2;
  if (step < h->runner->alignment) step = h->runner->alignment;
  if (h->obtain) h->obtain(b, places * span);
  else b->start = (uint8_t *)og__reserve(h, places * span), b->end = b->start + places * span;
  b->copies[OG__ALIGNED] = b->start + (h->has_guards ? 0 : OG__MARGIN);
  b->copies[OG__MISALIGNED] = b->start + span + OG__MARGIN + step;
  b->copies[OG__AT_END] = b->end - og__round_up(size + h->runner->read_slack, step);
  for (size_t place = 0; place < places; place++) {
    uint8_t *copy = b->copies[place], *first = og__margin_start(b, copy);
    memset(first, og__canary(b), (size_t)(og__margin_end(b, copy) - first));
    memcpy(copy, b->source->data, size);
  }
}

/* `owner` names the weight that they are a part of, or is NULL. */
static inline og_tensor *og__copies(og__harness *h, const og_tensor *sources, size_t count,
                                    const char *role, const char *owner) {
  if (!sources) return NULL;
  og_tensor *shown = (og_tensor *)og__reserve(h, count * sizeof *shown);
  for (size_t i = count; i--;) { /* backwards, so that the list is in order */
    shown[i] = sources[i];
    if (sources[i].packing) {
      og_packing *p = (og_packing *)og__reserve(h, sizeof *p);
      *p = *sources[i].packing;
      p->zero_points = og__copies(h, p->zero_points, 1, "zero_points", sources[i].name);
      p->scales = og__copies(h, p->scales, 1, "scales", sources[i].name);
      shown[i].packing = p;
    }
    og__buffer *b = (og__buffer *)og__reserve(h, sizeof *b);
    b->role = role, b->name = owner ? owner : sources[i].name;
    b->source = &sources[i], b->shown = &shown[i], b->is_output = !strcmp(role, "output");
    og__place_copies(h, b);
    shown[i].data = b->copies[OG__ALIGNED];
    b->next = h->buffers, h->buffers = b;
  }
  return shown;
}

static inline void og__release_until(og__harness *h, const og__buffer *kept, size_t used) {
  for (; h->buffers != kept; h->buffers = h->buffers->next)
    if (h->release) h->release(h->buffers);
  h->used = used;
}

static inline void og__unload(og__harness *h) { og__release_until(h, NULL, 0), h->loaded = NULL; }

/* Floats become signalling NaNs. Arithmetic makes those quiet, so an untouched one stands out. */
static inline void og__soil(const og_tensor *t) {
  uint8_t *bytes = (uint8_t *)memset(t->data, 0xa5, t->size);
  size_t step = t->size && t->dtype <= OG_F64 ? t->size / t->count : 0;
  for (size_t end = step; step && end <= t->size; end += step) {
    bytes[end - 1] = t->dtype == OG_F16 ? 0x7d : 0x7f;
    if (t->dtype == OG_F64) bytes[end - 2] = 0xf5;
  }
}

/* ---- Looking at them afterwards ---- */

static inline char *og__append(char *end, const char *text) {
  while (*text) *end++ = *text++;
  *end = 0;
  return end;
}

static inline char *og__append_number(char *end, size_t number) {
  if (number > 9) end = og__append_number(end, number / 10);
  const char digit[] = {(char)('0' + number % 10), 0};
  return og__append(end, digit);
}

/* "fault VERB OFFSET SIZE ROLE NAME", which opgauge puts into words. */
static inline og_status og__fault(og__harness *h, const og__buffer *b, const char *verb,
                                  const uint8_t *copy, const uint8_t *address) {
  og__method_state *state = &h->states[h->loaded - h->methods];
  char *end = og__append(og__append(state->words, "fault "), verb);
  end = og__append(end, address < copy ? " -" : " ");
  end = og__append_number(end, (size_t)(address < copy ? copy - address : address - copy));
  end = og__append_number(og__append(end, " "), b->source->size);
  og__append(og__append(og__append(end, " "), b->role), " ");
  return state->fault = og__status(state->words, b->name);
}

static inline const uint8_t *og__first_other(const uint8_t *at, const uint8_t *end, uint8_t byte) {
  while (at < end && *at == byte) at++;
  return at < end ? at : NULL;
}

static inline uint8_t *og__granule_of(uint8_t *address) {
  return address - (uintptr_t)address % OG__GRANULE;
}

static inline og_status og__inspect(og__harness *h, int inputs_too) {
  for (const og__buffer *b = h->buffers; b; b = b->next) {
    uint8_t *copy = (uint8_t *)b->shown->data, *end = copy + b->source->size;
    const uint8_t *source = (const uint8_t *)b->source->data;
    const uint8_t *changed = og__first_other(end, og__margin_end(b, copy), og__canary(b));
    if (!changed) changed = og__first_other(og__margin_start(b, copy), copy, og__canary(b));
    if (!changed && inputs_too && !b->is_output && memcmp(copy, source, b->source->size))
      for (changed = copy; *changed == source[changed - copy];) changed++;
    if (changed) return og__fault(h, b, "wrote", copy, changed);
  }
  for (const og__buffer *b = h->buffers; b; b = b->next) {
    if (!b->touched) continue;
    uint8_t *opened = og__granule_of(b->touched); /* and filled with canaries, at that moment */
    const uint8_t *copy = (const uint8_t *)b->shown->data;
    const uint8_t *changed = og__first_other(opened, opened + OG__GRANULE, og__canary(b));
    return og__fault(h, b, changed ? "wrote" : "read", copy, changed ? changed : b->touched);
  }
  return og_done();
}

/* ---- The attempts ---- */

/* Every buffer is at `place`; or if `alone` is given, only that one is and the rest are aligned. */
static inline og_status og__attempt(og__harness *h, const og_call *shown, const char *attempt,
                                    int place, const og__buffer *alone) {
  /* Sent first, so that after a crash it says what the kernel could not bear. */
  char words[64], *end = og__append(og__append(words, "started hostile "), attempt);
  if (alone) og__append(og__append(og__append(end, " "), alone->role), " ");
  const char *name = alone ? alone->name : "";
  h->runner->send(h->runner, shown->method->status_file, words, name, strlen(name));
  for (og__buffer *b = h->buffers; b; b = b->next) {
    b->shown->data = b->copies[alone && b != alone ? (int)OG__ALIGNED : place];
    if (b->is_output && !strcmp(attempt, "zeroed")) memset(b->shown->data, 0, b->shown->size);
    else if (b->is_output) og__soil(b->shown);
  }
  og_status status = h->runner->kernel(shown);
  og_status fault = og__inspect(h, !og__keeps_state(shown->method));
  return fault.verdict ? fault : status;
}

/* A later attempt. Outputs that differ from the first's are sent too, as STEM.NUMBER.ATTEMPT.bin:
 * a sum may honestly follow the alignment, so only opgauge can tell whether they are wrong. */
static inline og_status og__repeat(og__harness *h, const og_call *call, const og_call *shown,
                                   const char *attempt, int place, const og__buffer *alone,
                                   size_t number) {
  og_status status = og__attempt(h, shown, attempt, place, alone);
  /* To decline buffers that it can't take is honest. */
  if (status.verdict) return strcmp(status.verdict, og_decline("").verdict) ? status : og_done();
  for (size_t i = 0; i < call->output_count; i++) {
    const og_tensor *first = &call->outputs[i], *now = &shown->outputs[i];
    char file[256];
    if (!memcmp(first->data, now->data, now->size) || strlen(first->file) > 200) continue;
    char *end = og__append_number(og__append(file, first->file) - strlen("bin"), number);
    og__append(og__append(og__append(end, "."), alone ? "alone" : attempt), ".bin");
    h->runner->send(h->runner, file, "", now->data, now->size);
  }
  return status;
}

static inline og_status og__attempts(og__harness *h, const og_call *call, const og_call *shown) {
  int once = og__keeps_state(call->method); /* a second attempt would start from another state */
  og_status status = !once           ? og__attempt(h, shown, "dirty", OG__ALIGNED, NULL)
                     : h->has_guards ? og__attempt(h, shown, "at_end", OG__AT_END, NULL)
                                     : og__attempt(h, shown, "misaligned", OG__MISALIGNED, NULL);
  for (size_t i = 0; i < call->output_count; i++)
    memcpy(call->outputs[i].data, shown->outputs[i].data, call->outputs[i].size);
  if (once || status.verdict) return status;

  size_t n = 0;
  status = og__repeat(h, call, shown, "zeroed", OG__ALIGNED, NULL, n++);
  const og__buffer *alone = call->number ? NULL : h->buffers;
  for (; alone && !status.verdict && n <= OG__MOST_ALONE; alone = alone->next)
    status = og__repeat(h, call, shown, "misaligned", OG__MISALIGNED, alone, n++);
  if (!status.verdict) status = og__repeat(h, call, shown, "misaligned", OG__MISALIGNED, NULL, n++);
  if (!status.verdict && h->has_guards)
    status = og__repeat(h, call, shown, "at_end", OG__AT_END, NULL, n);
  return status;
}

/* Stands in for the kernel. Every copy of a constant stays valid until another method is called. */
static inline og_status og__hostile_call(og__hook *hook, const og__runner *r, const og_call *call) {
  og__harness *h = (og__harness *)hook;
  const og_method *method = call->method;
  og__method_state *state = &h->states[method - h->methods];
  if (state->fault.verdict) return state->fault;
  h->runner = r;
  if (h->loaded != method) {
    og__unload(h);
    state->shown = *method;
    state->shown.constants =
        og__copies(h, method->constants, method->constant_count, "constant", NULL);
    h->loaded = method, h->constants = h->buffers, h->used_by_constants = h->used;
  }
  og_call shown = *call;
  shown.method = &state->shown;
  shown.outputs = og__copies(h, call->outputs, call->output_count, "output", NULL);
  shown.inputs = og__copies(h, call->inputs, call->input_count, "input", NULL);
  og_status status = og__attempts(h, call, &shown);
  og__release_until(h, h->constants, h->used_by_constants);
  return status;
}

#ifdef __cplusplus
}
#endif
#endif
