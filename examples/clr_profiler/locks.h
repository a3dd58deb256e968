/* Who waits for a lock, since when, and who holds it: from the runtime's contention events. */
#ifndef LOCKS_H
#define LOCKS_H

#include "clr.h"
#include <pprof_deck.h>
#include <stdbool.h>

/* Reads the settings, and asks for the events. `mask` is the event mask that has been set. */
bool locks_start(uint32_t mask);

/* If the thread with this OS id waits for a lock, fills in its state, its time and the owner. */
void describe_wait(pprof_deck_thread *thread);

HRESULT locks_event(Interface *self, uintptr_t provider, uint32_t id, uint32_t version, uint32_t metadata_length,
                    const uint8_t *metadata, uint32_t length, const uint8_t *data);

#endif
