/* A hash map from the runtime's ids to words. A zeroed one is empty. It does no locking. */
#ifndef MAP_H
#define MAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
  struct MapEntry *entries;
  size_t capacity, used;
} Map;

/* 0 for a key that is not there. */
uintptr_t map_get(const Map *map, uintptr_t key);

/* `key` is not 0. The value 0 removes it. It fails only for lack of memory. */
bool map_set(Map *map, uintptr_t key, uintptr_t value);

#endif
