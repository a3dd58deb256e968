#include "name_cache.h"
#include <stdlib.h>
#include <string.h>

struct CachedName {
  struct CachedName *before;
  size_t length;
  char text[];
};

pprof_deck_str cached_name(NameCache *cache, uintptr_t id) {
  struct CachedName *cached = (struct CachedName *)map_get(&cache->by_id, id);
  if (!cached) {
    Name name = {0};
    cache->append(&name, id);
    cached = malloc(sizeof *cached + name.length);
    if (!cached) return pprof_deck_cstr("[out of memory]");
    *cached = (struct CachedName){cache->last, name.length};
    memcpy(cached->text, name.text, name.length);
    cache->last = cached;
    map_set(&cache->by_id, id, (uintptr_t)cached);
  }
  return (pprof_deck_str){cached->text, cached->length};
}

void clear_names(NameCache *cache) {
  for (struct CachedName *before; cache->last; cache->last = before) {
    before = cache->last->before;
    free(cache->last);
  }
  free(cache->by_id.entries);
  cache->by_id = (Map){0};
}
