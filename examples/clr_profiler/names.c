#include "names.h"
#include "map.h"
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* The runtime's limit on an identifier. */
enum { MAX_UNITS = 1024, MAX_NESTING = 32 };

static void append_bytes(Name *name, const char *bytes, size_t count) {
  if (count >= sizeof name->text - name->length) return;
  memcpy(name->text + name->length, bytes, count);
  name->length += count;
  name->text[name->length] = 0;
}

void append_text(Name *name, const char *text) {
  append_bytes(name, text, strnlen(text, sizeof name->text - name->length - 1));
}

/* Half a surrogate pair comes out as bytes that are not UTF-8, which the library escapes. */
void append_utf16(Name *name, const WCHAR *units, size_t count) {
  for (size_t i = 0; i < count && units[i]; i++) {
    uint32_t code = units[i];
    if ((code & 0xfc00) == 0xd800 && i + 1 < count && (units[i + 1] & 0xfc00) == 0xdc00) {
      code = 0x10000 + ((code & 0x3ff) << 10) + (units[++i] & 0x3ff);
    }
    static const uint8_t LEAD[] = {0, 0xc0, 0xe0, 0xf0};
    size_t more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    char bytes[4] = {(char)(LEAD[more] | code >> 6 * more)};
    for (size_t k = 1; k <= more; k++) bytes[k] = (char)(0x80 | (code >> 6 * (more - k) & 0x3f));
    append_bytes(name, bytes, 1 + more);
  }
}

void append_type_name(Name *name, Interface *metadata, mdToken type) {
  mdToken nest[MAX_NESTING] = {type};
  size_t depth = 1;
  while (depth < MAX_NESTING && !FAILED(get_enclosing_type(metadata, nest[depth - 1], &nest[depth]))) depth++;
  while (depth--) {
    WCHAR units[MAX_UNITS] = {'?'};
    uint32_t length;
    get_type_props(metadata, nest[depth], units, MAX_UNITS, &length);
    append_utf16(name, units, MAX_UNITS);
    if (depth) append_text(name, "+");
  }
}

void append_function_name(Name *name, FunctionID function) {
  Interface *metadata;
  mdToken method, type;
  if (FAILED(get_function_metadata(function, &metadata, &method))) {
    append_text(name, "[dynamic method]");
    return;
  }
  WCHAR units[MAX_UNITS] = {'?'};
  uint32_t length;
  if (!FAILED(get_method_props(metadata, method, &type, units, MAX_UNITS, &length))) {
    append_type_name(name, metadata, type);
    append_text(name, ".");
  }
  append_utf16(name, units, MAX_UNITS);
  release(metadata);
}

static pthread_mutex_t thread_names_lock = PTHREAD_MUTEX_INITIALIZER;
static Map thread_names;

/* Takes over `text`, which may be NULL. */
static void replace_thread_name(ThreadID thread, char *text) {
  pthread_mutex_lock(&thread_names_lock);
  char *old = (char *)map_get(&thread_names, thread);
  free(map_set(&thread_names, thread, (uintptr_t)text) ? old : text);
  pthread_mutex_unlock(&thread_names_lock);
}

void set_thread_name(ThreadID thread, const WCHAR *text, size_t length) {
  Name name = {0};
  if (text) append_utf16(&name, text, length);
  replace_thread_name(thread, strdup(name.text));
}

void forget_thread(ThreadID thread) { replace_thread_name(thread, NULL); }

void append_thread_name(Name *name, ThreadID thread) {
  pthread_mutex_lock(&thread_names_lock);
  const char *text = (const char *)map_get(&thread_names, thread);
  if (text) append_text(name, text);
  pthread_mutex_unlock(&thread_names_lock);
}
