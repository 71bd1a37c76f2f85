/* Which instructions the kernels use. Every choice gives the same bytes. */
#pragma once
#include "common.h"

/* FASTEST(name) is name_avx2 or name_neon where those may run, and otherwise name_plain.
   WIDEST(name) is the same for plain C that AVX2_TWIN has the compiler build twice. */
#if defined(__x86_64__) && !defined(RECORDIO_PORTABLE)
#define X86 1
#include <immintrin.h>
enum { WITH_PLAIN_C, WITH_SSE42, WITH_AVX2, WITH_AVX512 };
#define AVX2 __attribute__((target("avx2,bmi,bmi2")))
#define AVX512 __attribute__((target("avx2,bmi,bmi2,avx512f,avx512bw,vpclmulqdq")))
#define FASTEST(name) (instructions >= WITH_AVX2 ? name##_avx2 : name##_plain)
#define WIDEST(name) FASTEST(name)
#define AVX2_TWIN(definition) AVX2 static definition
#define LOAD(at) _mm256_loadu_si256((const __m256i *)(at))
#define STORE(at, vector) _mm256_storeu_si256((__m256i *)(at), vector)
#define IN_BOTH_LANES(...) _mm256_setr_epi8(__VA_ARGS__, __VA_ARGS__)

#else
#define WIDEST(name) name##_plain
#define AVX2_TWIN(definition)
#if defined(__aarch64__) && !defined(RECORDIO_PORTABLE)
#define ARM 1
#include <arm_neon.h>
enum { WITH_PLAIN_C, WITH_NEON };
#define FASTEST(name) (instructions >= WITH_NEON ? name##_neon : name##_plain)
#else
enum { WITH_PLAIN_C };
#define FASTEST(name) name##_plain
#endif
#endif

extern int instructions;

/* Takes the set of that name if the processor has it, and otherwise the best that it has. */
void choose_instructions(const char *name);
const char *name_of_instructions(void);
