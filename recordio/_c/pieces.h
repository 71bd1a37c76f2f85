/* Stretches of records' sequences, laid side by side in rows. */
#pragma once
#include "shards.h"

/* In items: where it starts in the value, its length, its place in the batch, and the value's length. */
typedef struct {
    int64_t start, count, place, whole;
} Piece;

typedef struct {
    const Piece *pieces; /* One for each record. */
    Slice dtype; /* The batch's. Any integers or booleans are widened to "<i8". */
} Pieces;

/* The context is Pieces, and the column's `size` is that of the whole batch. */
bool store_piece(const Column *column, Slice feature, size_t row);
