// How a kernel compiled for the host is called: `name_entry` unpacks its arguments from one record.
#pragma once
#include <stddef.h>
#include <string.h>

#include <tuple>

#define EXPORT extern "C" __attribute__((visibility("default")))

#define HOST_KERNEL(name, ...)                                                 \
  __attribute__((flatten, noinline)) static void name(__VA_ARGS__);            \
  EXPORT void name##_entry(const char* record) { call_kernel(name, record); }  \
  static void name(__VA_ARGS__)

struct Launch {
  void (*entry)(const char* record);
  const char* record;  // the arguments, laid out like a struct
  int blocks, threads;
};

template <class T> T next_argument(const char* record, size_t& offset) {
  T value;
  offset = (offset + alignof(T) - 1) / alignof(T) * alignof(T);
  memcpy(&value, record + offset, sizeof(T));
  offset += sizeof(T);
  return value;
}

template <class... Arguments> void call_kernel(void (*kernel)(Arguments...), const char* record) {
  size_t offset = 0;
  std::apply(kernel, std::tuple<Arguments...>{next_argument<Arguments>(record, offset)...});
}
