#include "cpu.h"

int instructions;

#if defined(X86)
static const char *const NAMES[] = {"plain", "SSE4.2", "AVX2", "AVX-512"};

static int best_instructions(void) {
    if (!__builtin_cpu_supports("sse4.2")) return WITH_PLAIN_C;
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi") ||
        !__builtin_cpu_supports("bmi2"))
        return WITH_SSE42;
    if (!__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("vpclmulqdq")) return WITH_AVX2;
    return WITH_AVX512;
}

#elif defined(ARM)
static const char *const NAMES[] = {"plain", "NEON"};

/* Every 64-bit ARM processor has NEON, but the checksum's instruction is optional in the oldest. */
#ifdef __linux__
#include <sys/auxv.h>
static int best_instructions(void) {
    return getauxval(AT_HWCAP) & HWCAP_CRC32 ? WITH_NEON : WITH_PLAIN_C;
}
#else
static int best_instructions(void) { return WITH_NEON; }
#endif

#else
static const char *const NAMES[] = {"plain"};

static int best_instructions(void) { return WITH_PLAIN_C; }
#endif

void choose_instructions(const char *name) {
    instructions = best_instructions();
    for (int set = 0; name && set < instructions; set++)
        if (!strcmp(name, NAMES[set])) instructions = set;
}

const char *name_of_instructions(void) { return NAMES[instructions]; }
