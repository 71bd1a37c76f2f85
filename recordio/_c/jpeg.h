/* Baseline JPEG: the headers, a walk over the entropy data, and the seek table.
   Both the file and its table come from disk, so nothing in either is trusted. */
#pragma once
#include "common.h"

enum { MAX_COMPONENTS = 4, MAX_BLOCKS = 10, RST0 = 0xD0 };

/* ---- jpeg_header.c */

typedef struct {
    uint8_t counts[17]; /* Codes of each length, from 1. */
    uint8_t symbols[256];
    int total;          /* 0 where the file does not define the table. */
} HuffmanSpec;

typedef struct {
    uint8_t name, across, down; /* The latter two count its blocks in an MCU. */
    uint8_t quantiser, dc, ac;  /* Which tables it uses. */
} Component;

typedef struct {
    int width, height, components;
    Component component[MAX_COMPONENTS];
    int across, down;  /* An MCU's size, in units of 8 pixels. */
    int columns, rows; /* Of MCUs. */
    int blocks;        /* In one MCU. */
    uint8_t component_of[MAX_BLOCKS];
    HuffmanSpec dc[4], ac[4];
    uint16_t quantisers[4][64]; /* In zigzag order. */
    bool has_quantiser[4];
    bool may_be_rgb; /* Its components are perhaps not Y, Cb and Cr. */
    int restart_interval;
    Slice scan; /* From the first entropy byte to the end of the file. */
} Jpeg;

/* False for all but an 8-bit, sequential, Huffman-coded file whose first scan has every component. */
bool jpeg_parse(Slice file, Jpeg *jpeg);
/* Whether it is grey or YCbCr, with headers that libjpeg accepts too. */
bool jpeg_is_decodable(const Jpeg *jpeg);

/* ---- jpeg_walk.c */

#define LOOKUP_BITS 10
/* Readers look ahead, and check their position only once a block. */
#define READ_SLACK 320

typedef struct {
    uint16_t lookup[1 << LOOKUP_BITS]; /* 0 for a longer code. */
    int32_t last_code[17], first_symbol[17];
    const HuffmanSpec *spec;
    bool is_dc;
} Huffman;

typedef struct {
    const Jpeg *jpeg;
    Huffman dc[4], ac[4];
} Walker;

/* A place between two MCUs. */
typedef struct {
    uint64_t bit; /* From the start of the scan, stuffed bytes counted. */
    int predictors[MAX_COMPONENTS];
} Checkpoint;

/* Entropy bytes with their stuffing removed. `data` has READ_SLACK spare bytes. */
typedef struct {
    uint8_t *data;
    size_t size;
    size_t start, stop;      /* In the scan. */
    size_t counted, stuffed; /* How many of the first `counted` bytes were stuffed. */
} Run;

void walker_init(Walker *walker, const Jpeg *jpeg);
/* Fills `run` from `start` up to `limit` or the first marker. */
void unstuff(Slice scan, size_t start, size_t limit, Run *run);
/* Where a bit of the run lies in the scan. Successive calls must not go backwards. */
uint64_t scan_bit(Run *run, uint64_t bit);
/* The marker at `*at`, which is moved past it; 0 if none is there. */
int take_marker(Slice scan, size_t *at);
/* Moves `*bit` on, and gives false for a bad code or for passing the run's end. */
bool walk_mcu(const Walker *walker, const Run *run, uint64_t *bit, int *predictors);

/* ---- jpeg_table.c */

enum { TABLE_VERSION = 1 };

typedef struct {
    const uint8_t *entries;
    int orientation, spacing, per_row, components;
} SeekTable;

/* Walks the scan. Returns why it is damaged, or NULL. `*table` is from malloc, or NULL if the
   file cannot have one or is too small to gain from it. */
const char *jpeg_build_table(Slice file, int orientation, uint8_t **table, size_t *size);
bool open_table(Slice stored, const Jpeg *jpeg, SeekTable *table);
/* The checkpoint before that MCU; `column` is a multiple of the spacing, or the row's end. */
Checkpoint checkpoint_at(const SeekTable *table, int row, int column);
