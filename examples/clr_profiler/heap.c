#include "heap.h"
#include "classes.h"
#include "name_cache.h"
#include "support.h"
#include <sched.h>
#include <stdatomic.h>

enum { ROOT_STACK = 1, ROOT_FINALIZER = 2, ROOT_HANDLE = 3 };
enum { ROOT_IS_WEAK = 2 };
enum { IDLE, WANTED, WALKING, WALKED };

static bool enabled;

/* The runtime walks the heap after every collection, on one thread, with the program stopped. Only the first full one
 * after a command is recorded. The rest belongs to that thread while WALKING, and otherwise to the trigger's. */
static atomic_int phase;
static pprof_deck_object_graph *graph;
static StaticField *statics;
static NameCache class_names = {.append = append_class_name}, function_names = {.append = append_function_name};
static pprof_deck_error *error;
static bool failed;

bool heap_configure(uint32_t *mask) {
  if (!parse_switch("CLR_PROFILER_HEAP", &enabled)) return false;
  if (enabled) *mask |= MONITOR_GC | MONITOR_CLASS_LOADS;
  return true;
}

static bool recording(void) { return phase == WALKING && !failed; }

static void check(pprof_deck_status status) { failed |= !succeeded(status, &error); }

HRESULT heap_collection_started(Interface *, int generations, const int *collected) {
  int wanted = WANTED;
  if (generations > 2 && collected[2]) atomic_compare_exchange_strong(&phase, &wanted, WALKING);
  return S_OK;
}

HRESULT heap_roots(Interface *, uint32_t count, const ObjectID *objects, const int *kinds, const int *flags,
                   const uintptr_t *ids) {
  for (uint32_t i = 0; i < count && recording(); i++) {
    if (!objects[i] || flags[i] & ROOT_IS_WEAK) continue;
    pprof_deck_root_kind kind = kinds[i] == ROOT_STACK       ? PPROF_DECK_ROOT_STACK
                                : kinds[i] == ROOT_FINALIZER ? PPROF_DECK_ROOT_FINALIZER
                                : kinds[i] == ROOT_HANDLE    ? PPROF_DECK_ROOT_HANDLE
                                                             : PPROF_DECK_ROOT_OTHER;
    /* A stack root's id is the function whose frame has it. */
    pprof_deck_str name = kinds[i] == ROOT_STACK && ids[i] ? cached_name(&function_names, ids[i]) : (pprof_deck_str){0};
    check(pprof_deck_object_graph_add_root(graph, objects[i], kind, name, &error));
  }
  return S_OK;
}

HRESULT heap_object(Interface *, ObjectID object, ClassID class, uint32_t count, const ObjectID *references) {
  /* Failing ends the walk, which spares the program's own collections most of its cost. */
  if (!recording()) return E_FAIL;
  size_t size = 0;
  get_object_size(object, &size);
  /* The runtime leaves out the padding, which is part of what an object costs. */
  size = (size + sizeof object - 1) & -sizeof object;
  check(pprof_deck_object_graph_add_object(graph, object, cached_name(&class_names, class), size, references, count,
                                           &error));
  return S_OK;
}

HRESULT heap_weak_table(Interface *, uint32_t count, const ObjectID *keys, const ObjectID *values) {
  for (uint32_t i = 0; i < count && recording(); i++) {
    check(pprof_deck_object_graph_add_reference(graph, keys[i], values[i], &error));
  }
  return S_OK;
}

/* To the collector, static fields are slots of some pinned arrays. As roots of their own they are nearer, and win. */
HRESULT heap_collection_finished(Interface *) {
  if (phase != WALKING) return S_OK;
  for (const StaticField *field = statics; field && recording(); field = field->next) {
    pprof_deck_str name = pprof_deck_cstr(field->name);
    check(pprof_deck_object_graph_add_root(graph, *field->slot, PPROF_DECK_ROOT_STATIC, name, &error));
  }
  phase = WALKED;
  return S_OK;
}

void heap_dump(char *arguments, const char *stem) {
  if (!enabled) {
    say("heap: start the program with CLR_PROFILER_HEAP=on");
    return;
  }
  if (!has_no_arguments("heap", arguments)) return;
  if (!succeeded(pprof_deck_object_graph_new(NULL, &graph, &error), &error)) return;
  statics = find_static_fields();
  failed = false;
  phase = WANTED;
  HRESULT result = force_collection();
  /* If the runtime refused, a collection of the program's own may be under way, and must end first. */
  int reached;
  while ((reached = phase) == WALKING || !atomic_compare_exchange_weak(&phase, &reached, IDLE)) sched_yield();

  pprof_deck_raw_profile *raw;
  if (reached != WALKED) {
    say("heap: the runtime did not collect: %#x", (unsigned)result);
  } else if (!failed && succeeded(pprof_deck_object_graph_take(graph, &raw, &error), &error)) {
    write_profile(raw, stem, "-heap.pb.gz");
  }
  pprof_deck_object_graph_free(graph);
  free_static_fields(statics);
  clear_names(&class_names);
  clear_names(&function_names);
}
