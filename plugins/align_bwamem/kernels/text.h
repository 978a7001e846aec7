// Writing ASCII text, by one thread. This header has no kernels.
#ifndef TEXT_H
#define TEXT_H

#include "hetbench.h"

// With no `bytes`, the text is only measured.
typedef struct {
    GLOBAL u8 *bytes;
    u32 length;
} Text;

DEVICE void put(Text *out, u32 character) {
    if (out->bytes) out->bytes[out->length] = character;
    out->length++;
}

DEVICE void put_bytes(Text *out, GLOBAL const u8 *bytes, u32 count) {
    if (out->bytes)
        for (u32 i = 0; i < count; i++) out->bytes[out->length + i] = bytes[i];
    out->length += count;
}

// Item `number` of the strings that `bounds` divides `bytes` into.
DEVICE void put_string(Text *out, GLOBAL const u8 *bytes, GLOBAL const u64 *bounds, u32 number) {
    put_bytes(out, bytes + bounds[number], (u32)(bounds[number + 1] - bounds[number]));
}

// No number in SAM has more than 32 bits, as no contig has.
DEVICE void put_digits(Text *out, u32 number) {
#pragma unroll 1
    for (u32 rest = number; rest >= 10; rest /= 10) out->length++;
    out->length++;
    if (!out->bytes) return;
    u32 at = out->length;
#pragma unroll 1
    do out->bytes[--at] = '0' + number % 10;
    while (number /= 10);
}

DEVICE void put_number(Text *out, u32 prefix, u32 number) {
    put(out, prefix);
    put_digits(out, number);
}

// The start of a tag, such as "\tNM:i:".
DEVICE void put_tag(Text *out, u32 first, u32 second, u32 type) {
    put(out, '\t'), put(out, first), put(out, second);
    put(out, ':'), put(out, type), put(out, ':');
}

// A base's code as one of ACGTN.
DEVICE u32 base_letter(u32 code) { return code > 3 ? 'N' : 0x54474341u >> 8 * code & 0xFF; }

// A ratio of up to 1 with three decimals, as C's printf rounds the double nearest it.
DEVICE void put_ratio(Text *out, u32 top, u32 bottom) {
    u64 halves = 2000 * (u64)top / bottom;
    u32 thousandths = (u32)(halves + 1) / 2;
    if (halves & 1 && halves * bottom == 2000 * (u64)top) {
        // The ratio is halfway, but the double may be to either side. Both products wrap alike.
        u64 scaled = (u64)((double)top / bottom * 0x1p63) * 2000;
        i64 excess = (i64)(scaled - (halves << 63));
        if (excess < 0 || (excess == 0 && thousandths & 1)) thousandths--;
    }
    put(out, '0' + thousandths / 1000), put(out, '.'), put(out, '0' + thousandths / 100 % 10);
    put(out, '0' + thousandths / 10 % 10), put(out, '0' + thousandths % 10);
}

#endif
