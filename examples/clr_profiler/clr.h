/* The part of CoreCLR's profiling interface that this profiler uses, so that it builds without the runtime's headers.
 * An interface is a pointer to a table of functions. Slots count from 0, and include IUnknown's three. */
#ifndef CLR_H
#define CLR_H

#include <stddef.h>
#include <stdint.h>

typedef int32_t HRESULT;
typedef uint16_t WCHAR;
typedef uint32_t mdToken;
typedef uintptr_t ClassID, FunctionID, ModuleID, ObjectID, ThreadID;

typedef struct {
  uint32_t data1;
  uint16_t data2, data3;
  uint8_t data4[8];
} GUID;

#define S_OK 0
#define E_NOINTERFACE ((HRESULT)0x80004002)
#define E_FAIL ((HRESULT)0x80004005)
#define FAILED(result) ((result) < 0)

typedef void (*Method)(void);

typedef struct {
  const Method *methods;
} Interface;

/* The method in a slot, as a function of the interface and the given parameter types. */
#define METHOD(object, slot, ...) ((HRESULT(*)(Interface *, __VA_ARGS__))(object)->methods[slot])

static inline void release(Interface *object) { ((uint32_t (*)(Interface *))object->methods[2])(object); }

/* Bits of the event mask. */
enum {
  MONITOR_CLASS_LOADS = 0x2,
  MONITOR_EXCEPTIONS = 0x40,
  MONITOR_GC = 0x80,
  MONITOR_THREADS = 0x200,
  MONITOR_ENTER_LEAVE = 0x1000,
  DISABLE_INLINING = 0x200000,
  ENABLE_FRAME_INFO = 0x8000000,
  ENABLE_STACK_SNAPSHOT = 0x10000000,
};

/* ICorProfilerCallback10, which the runtime calls. */
enum {
  ON_QUERY_INTERFACE = 0,
  ON_ADD_REF = 1,
  ON_RELEASE = 2,
  ON_INITIALIZE = 3,
  ON_SHUTDOWN = 4,
  ON_CLASS_LOAD_FINISHED = 19,
  ON_THREAD_DESTROYED = 30,
  ON_OBJECT_REFERENCES = 52,
  ON_UNWIND_FUNCTION_ENTER = 62,
  ON_UNWIND_FUNCTION_LEAVE = 63,
  ON_CATCHER_ENTER = 66,
  ON_THREAD_NAME_CHANGED = 72,
  ON_COLLECTION_STARTED = 73,
  ON_COLLECTION_FINISHED = 75,
  ON_ROOT_REFERENCES_2 = 77,
  ON_WEAK_TABLE_REFERENCES = 89,
  ON_EVENT_DELIVERED = 95,
  CALLBACK_SLOTS = 97,
};

/* ICorProfilerInfo10. It is set before any callback but Initialize. */
extern Interface *info;

static inline HRESULT get_thread_info(ThreadID thread, uint32_t *os_id) {
  return METHOD(info, 12, ThreadID, uint32_t *)(info, thread, os_id);
}

static inline HRESULT get_current_thread_id(ThreadID *thread) { return METHOD(info, 13, ThreadID *)(info, thread); }

static inline HRESULT set_event_mask(uint32_t mask) { return METHOD(info, 16, uint32_t)(info, mask); }

/* IMetaDataImport */
static const GUID METADATA_IMPORT = {0x7DAC8207, 0xD3AE, 0x4C75, {0x9B, 0x67, 0x92, 0x80, 0x1A, 0x49, 0x7D, 0x44}};

static inline HRESULT get_function_metadata(FunctionID function, Interface **metadata, mdToken *method) {
  return METHOD(info, 19, FunctionID, const GUID *, Interface **, mdToken *)(info, function, &METADATA_IMPORT, metadata,
                                                                             method);
}

/* Says whether to hook a function that is being compiled. What it returns is what the hooks get. */
typedef uintptr_t (*FunctionMapper)(FunctionID function, void *context, int *hook);
typedef void (*CallHook)(uintptr_t mapped, uintptr_t frame_info);

static inline HRESULT set_function_mapper(FunctionMapper mapper) {
  return METHOD(info, 59, FunctionMapper, void *)(info, mapper, 0);
}

/* SetEnterLeaveFunctionHooks3WithInfo: the runtime saves the registers, so the hooks can be plain C. */
static inline HRESULT set_call_hooks(CallHook enter, CallHook leave, CallHook tail_call) {
  return METHOD(info, 62, CallHook, CallHook, CallHook)(info, enter, leave, tail_call);
}

static inline HRESULT get_type_props(Interface *metadata, mdToken type, WCHAR *name, uint32_t room, uint32_t *length) {
  return METHOD(metadata, 12, mdToken, WCHAR *, uint32_t, uint32_t *, void *, void *)(metadata, type, name, room,
                                                                                      length, 0, 0);
}

static inline HRESULT get_method_props(Interface *metadata, mdToken method, mdToken *type, WCHAR *name, uint32_t room,
                                       uint32_t *length) {
  return METHOD(metadata, 30, mdToken, mdToken *, WCHAR *, uint32_t, uint32_t *, void *, void *, void *, void *,
                void *)(metadata, method, type, name, room, length, 0, 0, 0, 0, 0);
}

/* It fails for a type that is not nested. */
static inline HRESULT get_enclosing_type(Interface *metadata, mdToken type, mdToken *outer) {
  return METHOD(metadata, 62, mdToken, mdToken *)(metadata, type, outer);
}

/* Classes and their fields. */

static inline HRESULT is_array_class(ClassID class, ClassID *element, uint32_t *rank) {
  return METHOD(info, 11, ClassID, int *, ClassID *, uint32_t *)(info, class, &(int){0}, element, rank);
}

static inline HRESULT get_class_info(ClassID class, ModuleID *module, mdToken *type, uint32_t room, uint32_t *count,
                                     ClassID *arguments) {
  return METHOD(info, 41, ClassID, ModuleID *, mdToken *, ClassID *, uint32_t, uint32_t *, ClassID *)(
      info, class, module, type, 0, room, count, arguments);
}

static inline HRESULT get_module_metadata(ModuleID module, Interface **metadata) {
  return METHOD(info, 21, ModuleID, uint32_t, const GUID *, Interface **)(info, module, 0, &METADATA_IMPORT, metadata);
}

enum { MODULE_COLLECTIBLE = 0x8 };

static inline HRESULT get_module_flags(ModuleID module, uint32_t *flags) {
  return METHOD(info, 70, ModuleID, void *, uint32_t, void *, void *, void *, uint32_t *)(info, module, 0, 0, 0, 0, 0,
                                                                                          flags);
}

static inline HRESULT get_thread_domain(ThreadID thread, uintptr_t *domain) {
  return METHOD(info, 48, ThreadID, uintptr_t *)(info, thread, domain);
}

static inline HRESULT get_static_address(ClassID class, mdToken field, uintptr_t domain, const ObjectID **slot) {
  return METHOD(info, 50, ClassID, mdToken, uintptr_t, const ObjectID **)(info, class, field, domain, slot);
}

static inline HRESULT next_field(Interface *metadata, void **cursor, mdToken type, mdToken *field) {
  return METHOD(metadata, 20, void **, mdToken, mdToken *, uint32_t, uint32_t *)(metadata, cursor, type, field, 1,
                                                                                 &(uint32_t){0});
}

static inline void close_cursor(Interface *metadata, void *cursor) {
  ((void (*)(Interface *, void *))metadata->methods[3])(metadata, cursor);
}

static inline HRESULT get_field_props(Interface *metadata, mdToken field, WCHAR *name, uint32_t room,
                                      uint32_t *attributes, const uint8_t **signature, uint32_t *length) {
  return METHOD(metadata, 57, mdToken, void *, WCHAR *, uint32_t, void *, uint32_t *, const uint8_t **, uint32_t *,
                void *, void *, void *)(metadata, field, 0, name, room, 0, attributes, signature, length, 0, 0, 0);
}

/* The heap, the threads and the runtime's events. */

static inline HRESULT call_without_arguments(int slot) { return ((HRESULT(*)(Interface *))info->methods[slot])(info); }
static inline HRESULT force_collection(void) { return call_without_arguments(28); }
static inline HRESULT suspend_runtime(void) { return call_without_arguments(97); }
static inline HRESULT resume_runtime(void) { return call_without_arguments(98); }

static inline HRESULT get_object_size(ObjectID object, size_t *size) {
  return METHOD(info, 80, ObjectID, size_t *)(info, object, size);
}

static inline HRESULT list_threads(Interface **threads) { return METHOD(info, 71, Interface **)(info, threads); }

static inline HRESULT next_thread(Interface *threads, ThreadID *thread) {
  return METHOD(threads, 7, uint32_t, ThreadID *, uint32_t *)(threads, 1, thread, &(uint32_t){0});
}

/* Gets each frame, the innermost first. Function 0 is a run of native frames. */
typedef HRESULT (*FrameVisitor)(FunctionID function, uintptr_t ip, uintptr_t frame_info, uint32_t registers_length,
                                uint8_t *registers, void *context);

static inline HRESULT walk_stack(ThreadID thread, FrameVisitor visit, void *context) {
  return METHOD(info, 36, ThreadID, FrameVisitor, uint32_t, void *, void *, uint32_t)(info, thread, visit, 0, context,
                                                                                      0, 0);
}

/* Has a provider's events sent to ON_EVENT_DELIVERED. It needs ICorProfilerInfo12, and sets the event mask again. */
static inline HRESULT start_events(uint32_t mask, const WCHAR *provider, uint64_t keywords, uint32_t level) {
  enum { HIGH_MONITOR_EVENT_PIPE = 0x80 };
  static const GUID INFO_12 = {0x27B24CCD, 0x1CB1, 0x47C5, {0x96, 0xEE, 0x98, 0x19, 0x0D, 0xC3, 0x09, 0x59}};
  const struct {
    const WCHAR *provider;
    uint64_t keywords;
    uint32_t level;
    const WCHAR *filter;
  } config = {provider, keywords, level, 0};
  Interface *info12;
  HRESULT result = METHOD(info, 0, const GUID *, Interface **)(info, &INFO_12, &info12);
  if (!FAILED(result)) result = METHOD(info, 82, uint32_t, uint32_t)(info, mask, HIGH_MONITOR_EVENT_PIPE);
  if (FAILED(result)) return result;
  return METHOD(info12, 101, uint32_t, const void *, int, uint64_t *)(info12, 1, &config, 0, &(uint64_t){0});
}

#endif
