/* Hashes for tables whose keys others choose. With random seeds, nobody can prepare keys that
 * collide. */
#pragma once

#include <stdint.h>

#define HASH_SPREADER UINT64_C(0x9E3779B97F4A7C15)

static inline uint64_t hash_mix(uint64_t a, uint64_t b)
{
#ifdef __SIZEOF_INT128__
    __extension__ unsigned __int128 product = (unsigned __int128)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
#else
    uint64_t product = (a ^ a >> 32) * b;
    return product ^ product >> 32;
#endif
}
