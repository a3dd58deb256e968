/* The runtime's classes: their names, and their static fields. */
#ifndef CLASSES_H
#define CLASSES_H

#include "clr.h"
#include "names.h"

/* `Namespace.List<System.String>[]` */
void append_class_name(Name *name, ClassID class);

/* A static field that holds a reference. The slot never moves; read it only while the runtime is stopped. */
typedef struct StaticField {
  struct StaticField *next;
  const ObjectID *slot;
  char name[];
} StaticField;

/* The fields of the classes that are loaded and initialized, but neither generic nor collectible. */
StaticField *find_static_fields(void);
void free_static_fields(StaticField *fields);

HRESULT classes_load_finished(Interface *self, ClassID class, HRESULT status);

#endif
