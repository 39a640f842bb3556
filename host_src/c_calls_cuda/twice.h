#ifndef TWICE_H
#define TWICE_H

/* nvcc compiles C++. Without extern "C" the function would get a name that C cannot call. */
#ifdef __cplusplus
extern "C" {
#endif

/* Doubles `count` values on the GPU. Returns NULL, or the name of the error. */
const char *twice(int *values, int count);

#ifdef __cplusplus
}
#endif

#endif
