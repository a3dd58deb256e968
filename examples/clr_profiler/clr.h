/* The part of CoreCLR's profiling interface that this profiler uses, so that it builds without the runtime's headers.
 * An interface is a pointer to a table of functions. Slots count from 0, and include IUnknown's three. */
#ifndef CLR_H
#define CLR_H

#include <stdint.h>

typedef int32_t HRESULT;
typedef uint16_t WCHAR;
typedef uint32_t mdToken;
typedef uintptr_t ClassID, FunctionID, ModuleID, ThreadID;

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
  MONITOR_EXCEPTIONS = 0x40,
  MONITOR_THREADS = 0x200,
  MONITOR_ENTER_LEAVE = 0x1000,
  DISABLE_INLINING = 0x200000,
  ENABLE_FRAME_INFO = 0x8000000,
};

/* ICorProfilerCallback3, which the runtime calls. */
enum {
  ON_QUERY_INTERFACE = 0,
  ON_ADD_REF = 1,
  ON_RELEASE = 2,
  ON_INITIALIZE = 3,
  ON_SHUTDOWN = 4,
  ON_THREAD_DESTROYED = 30,
  ON_UNWIND_FUNCTION_ENTER = 62,
  ON_UNWIND_FUNCTION_LEAVE = 63,
  ON_CATCHER_ENTER = 66,
  ON_THREAD_NAME_CHANGED = 72,
  CALLBACK_SLOTS = 83,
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

#endif
