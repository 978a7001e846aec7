// What mate rescue asks of mate_search.h, and what it gets back. This header has no kernels.
#ifndef SEARCHES_H
#define SEARCHES_H

#include "hetbench.h"

typedef struct {
    i64 first_base;    // of the read, among the batch's
    i64 window_begin;  // in the text
    i32 length, rows;  // of the read and of the window
    i32 is_reverse;    // the read is searched as its reverse complement
    i32 blocks;
} MateSearch;

// The score is 0 if nothing is found. The ranges are in the read as searched, and in the window.
typedef struct {
    i32 score, tandem_score;
    i32 begin, end, first_row, end_row;
} MateMatch;

#endif
