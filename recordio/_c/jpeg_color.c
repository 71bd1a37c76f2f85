/* Upsampling and colour conversion, in the integer arithmetic of libjpeg. */
#include "cpu.h"
#include "jpeg_decode.h"

/* ---- Upsampling. A blended pixel is 3/4 of the nearer sample and 1/4 of the farther, on each
   axis. Neighbouring pixels round in turns up and down. */

enum { VECTOR = 32 }; /* Loops run to a multiple of this, so that they have no slow tail. */

INLINE const uint8_t *row_of(const Plane *plane, int y) {
    return plane->samples + (CLAMP(y, 0, plane->height - 1) - plane->top) * plane->pitch;
}

INLINE void blend_across(const Plane *plane, const uint8_t *near, const uint8_t *far, int x,
                         int width, uint16_t *restrict sums, uint16_t *restrict pairs) {
    /* sums[i] is for the sample before x / 2 + i. Past an edge, the last sample repeats. */
    int first = MAX(x - 1, 0) / 2, before = x / 2 - 1;
    size_t count = ROUND_UP(width / 2 + 3, VECTOR);
    near += first - plane->left, far += first - plane->left;
    for (size_t i = 0; i < count; i++) sums[first - before + i] = 3 * near[i] + far[i];
    if (first > before) sums[0] = sums[1];
    if ((x + width) / 2 >= plane->width) sums[plane->width - before] = sums[plane->width - before - 1];
    uint16_t left_bias = plane->blends_y ? 8 : 4, right_bias = plane->blends_y ? 7 : 8;
    for (size_t i = 0; i < count; i++) {
        uint16_t left = 3 * sums[i + 1] + sums[i] + left_bias;
        uint16_t right = 3 * sums[i + 1] + sums[i + 2] + right_bias;
        pairs[i] = left >> 4 | (uint16_t)(right << 4 & 0xFF00);
    }
}

/* A component's value at each pixel of a row, in `out` unless the plane has them as they are. */
INLINE const uint8_t *upsample_plain(const Plane *plane, int x, int y, int width, uint16_t *sums,
                                     uint8_t *restrict out) {
    const uint8_t *near = row_of(plane, y / plane->expand_y);
    const uint8_t *far = plane->blends_y ? row_of(plane, y / 2 + (y % 2 ? 1 : -1)) : near;
    if (plane->blends_x) {
        blend_across(plane, near, far, x, width, sums, (uint16_t *)out);
        return out + x % 2;
    }
    size_t first = x / plane->expand_x - plane->left;
    if (plane->blends_y) {
        for (int i = 0; i < width; i++) out[i] = (3 * near[first + i] + far[first + i] + 1 + y % 2) >> 2;
        return out;
    }
    if (plane->expand_x == 1) return near + first;
    for (int i = 0; i < width + plane->expand_x; i += plane->expand_x) memset(out + i, near[first++], 4);
    return out + x % plane->expand_x;
}

AVX2_TWIN(const uint8_t *upsample_avx2(const Plane *plane, int x, int y, int width, uint16_t *sums,
                                       uint8_t *out) {
    return upsample_plain(plane, x, y, width, sums, out);
})

/* ---- Colour. Each channel is luma plus these shares of the blue and the red difference. */

enum { RED_OF_CR = 91881, GREEN_OF_CB = -22554, GREEN_OF_CR = -46802, BLUE_OF_CB = 116130 };
enum { ONE = 1 << 16 };

typedef struct {
    const uint8_t *y, *cb, *cr;
} Rows;

static void to_color_plain(Rows rows, int width, bool is_bgr, uint8_t *restrict out) {
    for (int x = 0; x < width; x++, out += 3) {
        int y = rows.y[x] * ONE + ONE / 2, cb = rows.cb[x] - 128, cr = rows.cr[x] - 128;
        uint8_t red = CLAMP((y + RED_OF_CR * cr) >> 16, 0, 255);
        uint8_t blue = CLAMP((y + BLUE_OF_CB * cb) >> 16, 0, 255);
        out[0] = is_bgr ? blue : red;
        out[1] = CLAMP((y + GREEN_OF_CB * cb + GREEN_OF_CR * cr) >> 16, 0, 255);
        out[2] = is_bgr ? red : blue;
    }
}

/* Vectors take the whole part of a share by addition, and the rest as a rounded 15-bit fraction,
   which gives the same for all 256 values. Green needs all 16 bits. The last vector of a row
   overlaps the one before it. */
enum { RED_FRACTION = (RED_OF_CR - ONE + 1) / 2, BLUE_FRACTION = (BLUE_OF_CB - ONE) / 2 };

#ifdef X86
AVX2 INLINE __m256i widen(__m256i bytes, int half) {
    __m256i zero = _mm256_setzero_si256();
    return half ? _mm256_unpackhi_epi8(bytes, zero) : _mm256_unpacklo_epi8(bytes, zero);
}

AVX2 INLINE __m256i green_share(__m256i pairs) {
    __m256i weights = _mm256_set1_epi32((GREEN_OF_CR + ONE) << 16 | (uint16_t)GREEN_OF_CB);
    __m256i sum = _mm256_add_epi32(_mm256_madd_epi16(pairs, weights), _mm256_set1_epi32(ONE / 2));
    return _mm256_srai_epi32(sum, 16);
}

/* Each channel is shuffled once so that every byte is already at its place in one of three parts. */
AVX2 INLINE void store_interleaved(__m256i a, __m256i b, __m256i c, uint8_t *out) {
    a = _mm256_shuffle_epi8(a, IN_BOTH_LANES(0, 11, 6, 1, 12, 7, 2, 13, 8, 3, 14, 9, 4, 15, 10, 5));
    b = _mm256_shuffle_epi8(b, IN_BOTH_LANES(5, 0, 11, 6, 1, 12, 7, 2, 13, 8, 3, 14, 9, 4, 15, 10));
    c = _mm256_shuffle_epi8(c, IN_BOTH_LANES(10, 5, 0, 11, 6, 1, 12, 7, 2, 13, 8, 3, 14, 9, 4, 15));
    __m256i seconds = IN_BOTH_LANES(0, -1, 0, 0, -1, 0, 0, -1, 0, 0, -1, 0, 0, -1, 0, 0);
    __m256i thirds = IN_BOTH_LANES(0, 0, -1, 0, 0, -1, 0, 0, -1, 0, 0, -1, 0, 0, -1, 0);
#define IN_TURNS(p, q, r) _mm256_blendv_epi8(_mm256_blendv_epi8(p, q, seconds), r, thirds)
    __m256i parts[3] = {IN_TURNS(a, b, c), IN_TURNS(b, c, a), IN_TURNS(c, a, b)};
    STORE(out, _mm256_permute2x128_si256(parts[0], parts[1], 0x20));
    STORE(out + 32, _mm256_blend_epi32(parts[2], parts[0], 0xF0));
    STORE(out + 64, _mm256_permute2x128_si256(parts[1], parts[2], 0x31));
}

AVX2 static void to_color_avx2(Rows rows, int width, bool is_bgr, uint8_t *out) {
    if (width < 32) return to_color_plain(rows, width, is_bgr, out);
    for (int next = 0; next < width; next += 32) {
        int x = MIN(next, width - 32);
        __m256i red[2], green[2], blue[2], centre = _mm256_set1_epi16(128);
        UNROLLED for (int half = 0; half < 2; half++) {
            __m256i y = widen(LOAD(rows.y + x), half);
            __m256i cb = _mm256_sub_epi16(widen(LOAD(rows.cb + x), half), centre);
            __m256i cr = _mm256_sub_epi16(widen(LOAD(rows.cr + x), half), centre);
            red[half] = _mm256_add_epi16(_mm256_add_epi16(y, cr),
                                         _mm256_mulhrs_epi16(cr, _mm256_set1_epi16(RED_FRACTION)));
            blue[half] = _mm256_add_epi16(_mm256_add_epi16(y, cb),
                                          _mm256_mulhrs_epi16(cb, _mm256_set1_epi16(BLUE_FRACTION)));
            __m256i share = _mm256_packs_epi32(green_share(_mm256_unpacklo_epi16(cb, cr)),
                                               green_share(_mm256_unpackhi_epi16(cb, cr)));
            green[half] = _mm256_add_epi16(_mm256_sub_epi16(y, cr), share);
        }
        __m256i r = _mm256_packus_epi16(red[0], red[1]), b = _mm256_packus_epi16(blue[0], blue[1]);
        store_interleaved(is_bgr ? b : r, _mm256_packus_epi16(green[0], green[1]), is_bgr ? r : b,
                          out + 3 * x);
    }
}
#endif

#ifdef ARM
INLINE int16x4_t green_share(int16x4_t cb, int16x4_t cr) {
    return vrshrn_n_s32(vmlal_n_s16(vmull_n_s16(cb, GREEN_OF_CB), cr, GREEN_OF_CR + ONE), 16);
}

static void to_color_neon(Rows rows, int width, bool is_bgr, uint8_t *out) {
    if (width < 8) return to_color_plain(rows, width, is_bgr, out);
    for (int next = 0; next < width; next += 8) {
        int x = MIN(next, width - 8);
        int16x8_t y = vreinterpretq_s16_u16(vmovl_u8(vld1_u8(rows.y + x)));
        int16x8_t cb = vreinterpretq_s16_u16(vsubl_u8(vld1_u8(rows.cb + x), vdup_n_u8(128)));
        int16x8_t cr = vreinterpretq_s16_u16(vsubl_u8(vld1_u8(rows.cr + x), vdup_n_u8(128)));
        int16x8_t share = vcombine_s16(green_share(vget_low_s16(cb), vget_low_s16(cr)),
                                       green_share(vget_high_s16(cb), vget_high_s16(cr)));
        uint8x8_t red = vqmovun_s16(vaddq_s16(vaddq_s16(y, cr), vqrdmulhq_n_s16(cr, RED_FRACTION)));
        uint8x8_t green = vqmovun_s16(vaddq_s16(vsubq_s16(y, cr), share));
        uint8x8_t blue = vqmovun_s16(vaddq_s16(vaddq_s16(y, cb), vqrdmulhq_n_s16(cb, BLUE_FRACTION)));
        vst3_u8(out + 3 * x, ((uint8x8x3_t){{is_bgr ? blue : red, green, is_bgr ? red : blue}}));
    }
}
#endif

/* OpenCV's grey of the RGB pixels, which is not quite the file's luma. */
INLINE void to_grey_plain(const uint8_t *rgb, int width, uint8_t *restrict out) {
    for (int x = 0; x < width; x++, rgb += 3)
        out[x] = (9798 * rgb[0] + 19235 * rgb[1] + 3735 * rgb[2] + (1 << 14)) >> 15;
}

AVX2_TWIN(void to_grey_avx2(const uint8_t *rgb, int width, uint8_t *out) {
    to_grey_plain(rgb, width, out);
})

void planes_to_pixels(const Plane *planes, int components, int x, int y, int width, Color color,
                      uint8_t *scratch, uint8_t *out) {
    /* The scratch holds a row of each component, then their sums or else a row of RGB. */
    size_t room = row_scratch_size(width) / 8;
    uint8_t *spare = scratch + 3 * room;
    const uint8_t *values[3];
    for (int i = 0; i < components; i++)
        values[i] = WIDEST(upsample)(&planes[i], x, y, width, (uint16_t *)spare, scratch + i * room);
    if (components == 1 && color == GRAY) {
        memcpy(out, values[0], width);
        return;
    }
    if (components == 1) values[1] = values[2] = memset(scratch + room, 128, width);
    Rows rows = {values[0], values[1], values[2]};
    FASTEST(to_color)(rows, width, color == BGR, color == GRAY ? spare : out);
    if (color == GRAY) WIDEST(to_grey)(spare, width, out);
}
