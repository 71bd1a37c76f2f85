/* Plans and labels rows of packed documents. loader/dataset/_row_*.py have the twins. */
#pragma once
#include "pieces.h"

enum { IGNORED = -100 };

/* Puts each length in turn into the fullest row that has room, or else into a new one.
   `open` is scratch memory for `count` values. A length is between 1 and `capacity`. */
void best_fit(const uint32_t *lengths, size_t count, uint32_t capacity, uint64_t *open, uint32_t *rows);

/* Documents end to end. `offsets` has where each begins, and then where the last ends. */
typedef struct {
    const uint64_t *offsets;
    size_t documents;
    uint64_t row_length;
} Line;

/* The pieces of the line's `rows`, for those of a batch that `targets` names. It gives their
   number, and with no `pieces` only counts them. */
size_t cut_rows(const Line *line, const int64_t *rows, const int64_t *targets, size_t count,
                int64_t *documents, Piece *pieces);

/* Each array has `size` items. `labels` and `positions` may be NULL. */
bool label_pieces(const Piece *pieces, size_t count, size_t size, const int64_t *source, int64_t *labels,
                  int64_t *positions);
