#include "rows.h"

static size_t first_at_least(const uint64_t *sorted, size_t count, uint64_t value) {
    size_t low = 0;
    for (; count > 1; count -= count / 2) low += sorted[low + count / 2 - 1] < value ? count / 2 : 0;
    return low + (count && sorted[low] < value);
}

/* `open` is kept sorted. Each entry has a row's room in its high half, and its number in the low. */
void best_fit(const uint32_t *lengths, size_t count, uint32_t capacity, uint64_t *open, uint32_t *rows) {
    size_t made = 0, listed = 0;
    for (size_t i = 0; i < count; i++) {
        if (lengths[i] == capacity) {
            rows[i] = made++;
            continue;
        }
        uint64_t need = (uint64_t)lengths[i] << 32;
        size_t from = first_at_least(open, listed, need);
        if (from == listed) open[listed++] = (uint64_t)capacity << 32 | made++;
        uint64_t entry = open[from] - need;
        size_t to = first_at_least(open, from, entry);
        memmove(open + to + 1, open + to, (from - to) * sizeof *open);
        rows[i] = (uint32_t)(open[to] = entry);
    }
}

size_t cut_rows(const Line *line, const int64_t *rows, const int64_t *targets, size_t count,
                int64_t *documents, Piece *pieces) {
    const uint64_t *offsets = line->offsets;
    size_t made = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t begin = rows[i] * line->row_length, end = begin + line->row_length;
        size_t after = first_at_least(offsets, line->documents + 1, begin + 1);
        for (size_t at = MAX(after, 1) - 1; at < line->documents && offsets[at] < end; at++) {
            uint64_t from = MAX(offsets[at], begin), to = MIN(offsets[at + 1], end);
            if (from == to) continue;
            if (pieces) {
                uint64_t place = targets[i] * line->row_length + from - begin;
                documents[made] = at;
                pieces[made] = (Piece){from - offsets[at], to - from, place, offsets[at + 1] - offsets[at]};
            }
            made++;
        }
    }
    return made;
}

bool label_pieces(const Piece *pieces, size_t count, size_t size, const int64_t *source, int64_t *labels,
                  int64_t *positions) {
    for (size_t i = 0; i < count; i++) {
        Piece piece = pieces[i];
        if (piece.count < 1 || piece.place < 0 || (uint64_t)piece.place + piece.count > size) return false;
        if (labels) {
            memmove(labels + piece.place, source + piece.place, piece.count * sizeof *labels);
            labels[piece.place] = IGNORED;
        }
        for (int64_t at = 0; positions && at < piece.count; at++) positions[piece.place + at] = at;
    }
    return true;
}
