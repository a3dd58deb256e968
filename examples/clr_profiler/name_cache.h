/* The names of ids, each looked up once. It is for one dump: an id may be reused after its assembly is unloaded. */
#ifndef NAME_CACHE_H
#define NAME_CACHE_H

#include "map.h"
#include "names.h"
#include <pprof_deck.h>

/* Set `append`, and leave the rest zero. */
typedef struct {
  void (*append)(Name *name, uintptr_t id);
  Map by_id;
  struct CachedName *last;
} NameCache;

/* It lives until the cache is cleared. `id` is not 0. */
pprof_deck_str cached_name(NameCache *cache, uintptr_t id);

void clear_names(NameCache *cache);

#endif
