#include "map.h"
#include <stdlib.h>

struct MapEntry {
  uintptr_t key, value;
};

/* The key's entry, or the empty one where it would go. At most half are in use. */
static struct MapEntry *find(const Map *map, uintptr_t key) {
  size_t index = (size_t)(key * UINT64_C(0x9e3779b97f4a7c15) >> 32);
  for (;; index++) {
    struct MapEntry *entry = &map->entries[index & (map->capacity - 1)];
    if (entry->key == key || entry->key == 0) return entry;
  }
}

/* Drops the removed keys, and leaves room for as many new ones as there are left. */
static bool rebuild(Map *map) {
  Map next = {.capacity = 16};
  for (size_t i = 0; i < map->capacity; i++) next.used += map->entries[i].value != 0;
  while (next.capacity < 4 * next.used) next.capacity *= 2;
  next.entries = calloc(next.capacity, sizeof *next.entries);
  if (!next.entries) return false;
  for (size_t i = 0; i < map->capacity; i++) {
    if (map->entries[i].value) *find(&next, map->entries[i].key) = map->entries[i];
  }
  free(map->entries);
  *map = next;
  return true;
}

uintptr_t map_get(const Map *map, uintptr_t key) { return map->capacity ? find(map, key)->value : 0; }

bool map_set(Map *map, uintptr_t key, uintptr_t value) {
  bool known = map->capacity && find(map, key)->key;
  if (!known && !value) return true;
  if (!known && 2 * map->used >= map->capacity && !rebuild(map)) return false;
  *find(map, key) = (struct MapEntry){key, value};
  map->used += !known;
  return true;
}
