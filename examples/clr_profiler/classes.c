#include "classes.h"
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_UNITS = 1024, MAX_ARGUMENTS = 32, MAX_DEPTH = 16 };

/* Metadata ends the name of a generic type with a backquote and the number of its parameters. */
static void drop_arity(Name *name, size_t start) {
  size_t kept = start;
  for (size_t i = start; i < name->length; i++) {
    if (name->text[i] == '`') {
      i += strspn(name->text + i + 1, "0123456789");
    } else {
      name->text[kept++] = name->text[i];
    }
  }
  name->text[name->length = kept] = 0;
}

static void append_class(Name *name, ClassID class, int depth) {
  ClassID element = 0, arguments[MAX_ARGUMENTS];
  uint32_t rank, count;
  ModuleID module;
  mdToken type;
  Interface *metadata;
  if (!class || depth == MAX_DEPTH) {
    append_text(name, "?");
  } else if (is_array_class(class, &element, &rank) == S_OK) {
    append_class(name, element, depth + 1);
    append_text(name, "[");
    while (rank-- > 1) append_text(name, ",");
    append_text(name, "]");
  } else if (FAILED(get_class_info(class, &module, &type, MAX_ARGUMENTS, &count, arguments)) ||
             get_module_metadata(module, &metadata) != S_OK) {
    append_text(name, "?");
  } else {
    size_t start = name->length;
    append_type_name(name, metadata, type);
    release(metadata);
    drop_arity(name, start);
    for (uint32_t i = 0; i < count && i < MAX_ARGUMENTS; i++) {
      append_text(name, i ? "," : "<");
      append_class(name, arguments[i], depth + 1);
    }
    if (count) append_text(name, ">");
  }
}

void append_class_name(Name *name, ClassID class) { append_class(name, class, 0); }

/* Classes that are never unloaded. The list only grows, at its head, so reading it needs no lock. */
typedef struct Loaded {
  struct Loaded *next;
  ClassID class;
  ModuleID module;
  mdToken type;
} Loaded;

static _Atomic(Loaded *) loaded;
/* The one AppDomain, which only a managed thread can ask for. */
static _Atomic uintptr_t domain;

HRESULT classes_load_finished(Interface *, ClassID class, HRESULT status) {
  Loaded found = {.class = class};
  uint32_t arguments, flags;
  /* The runtime gives no address for a static field of a generic class. */
  if (FAILED(status) || FAILED(get_class_info(class, &found.module, &found.type, 0, &arguments, NULL)) || arguments ||
      FAILED(get_module_flags(found.module, &flags)) || flags & MODULE_COLLECTIBLE) {
    return S_OK;
  }
  ThreadID thread;
  uintptr_t own;
  if (!domain && !FAILED(get_current_thread_id(&thread)) && !FAILED(get_thread_domain(thread, &own))) domain = own;

  Loaded *entry = malloc(sizeof *entry);
  if (!entry) return S_OK;
  *entry = found;
  while (!atomic_compare_exchange_weak(&loaded, &entry->next, entry)) {}
  return S_OK;
}

/* Whether a field's signature (ECMA-335 II.23.2.4) is that of a reference. */
static bool is_reference(const uint8_t *signature, uint32_t length) {
  enum { STRING = 0x0e, CLASS = 0x12, ARRAY = 0x14, GENERIC = 0x15, OBJECT = 0x1c, VECTOR = 0x1d };
  enum { REQUIRED_MODIFIER = 0x1f, OPTIONAL_MODIFIER = 0x20 };
  uint32_t at = 1;
  /* A modifier, such as `volatile`, has a token of 1, 2 or 4 bytes. */
  while (at + 1 < length && (signature[at] == REQUIRED_MODIFIER || signature[at] == OPTIONAL_MODIFIER)) {
    at += signature[at + 1] < 0x80 ? 2 : signature[at + 1] < 0xc0 ? 3 : 5;
  }
  if (at < length && signature[at] == GENERIC) at++;
  uint8_t type = at < length ? signature[at] : 0;
  return type == STRING || type == CLASS || type == ARRAY || type == OBJECT || type == VECTOR;
}

static void add_if_static(StaticField **fields, const Loaded *owner, Interface *metadata, mdToken token) {
  enum { STATIC = 0x10 };
  WCHAR units[MAX_UNITS];
  uint32_t attributes, length;
  const uint8_t *signature;
  const ObjectID *slot;
  if (FAILED(get_field_props(metadata, token, units, MAX_UNITS, &attributes, &signature, &length)) ||
      !(attributes & STATIC) || !is_reference(signature, length) ||
      FAILED(get_static_address(owner->class, token, domain, &slot))) {
    return;
  }
  Name name = {0};
  append_type_name(&name, metadata, owner->type);
  append_text(&name, ".");
  append_utf16(&name, units, MAX_UNITS);
  StaticField *field = malloc(sizeof *field + name.length + 1);
  if (!field) return;
  *field = (StaticField){*fields, slot};
  strcpy(field->name, name.text);
  *fields = field;
}

StaticField *find_static_fields(void) {
  StaticField *fields = NULL;
  for (const Loaded *owner = loaded; owner; owner = owner->next) {
    Interface *metadata;
    if (get_module_metadata(owner->module, &metadata) != S_OK) continue;
    void *cursor = NULL;
    for (mdToken token; next_field(metadata, &cursor, owner->type, &token) == S_OK;) {
      add_if_static(&fields, owner, metadata, token);
    }
    close_cursor(metadata, cursor);
    release(metadata);
  }
  return fields;
}

void free_static_fields(StaticField *fields) {
  for (StaticField *next; fields; fields = next) {
    next = fields->next;
    free(fields);
  }
}
