/* The command `heap`: a full collection, whose walk of the heap becomes a profile of who keeps what alive. */
#ifndef HEAP_H
#define HEAP_H

#include "clr.h"
#include <stdbool.h>

/* Reads the settings, and adds what they need to the event mask. */
bool heap_configure(uint32_t *mask);

void heap_dump(char *arguments, const char *stem);

HRESULT heap_collection_started(Interface *self, int generations, const int *collected);
HRESULT heap_collection_finished(Interface *self);
HRESULT heap_roots(Interface *self, uint32_t count, const ObjectID *objects, const int *kinds, const int *flags,
                   const uintptr_t *ids);
HRESULT heap_object(Interface *self, ObjectID object, ClassID class, uint32_t count, const ObjectID *references);
HRESULT heap_weak_table(Interface *self, uint32_t count, const ObjectID *keys, const ObjectID *values);

#endif
