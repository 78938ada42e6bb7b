#include <math.h>

#include "base/text.h"
#include "import/proto/proto.h"
#include "support/scratch_folder.h"

typedef struct Sample {
    ProtoSeen seen;
    int64_t number;
    const char *name;
    Bytes raw;
    ProtoInts ints;
    ProtoFloats floats;
    struct Sample *inner;
    LIST(struct Sample *) more;
} Sample;

static const ProtoSchema Sample_schema;
PROTO_SCHEMA(Sample, PROTO_FIELD(Sample, number, 1), PROTO_FIELD(Sample, name, 2),
             PROTO_FIELD(Sample, raw, 3), PROTO_FIELD(Sample, ints, 4), PROTO_FIELD(Sample, floats, 5),
             PROTO_ONE_MESSAGE(Sample, inner, 6, Sample), PROTO_MESSAGES(Sample, more, 7, Sample));

static const Sample *parse(const char *text) {
    return proto_parse_text(scratch, &Sample_schema, bytes_of_text(text));
}

TEST(binary_lists_may_be_packed_or_not_and_bytes_are_not_copied) {
    Bytes source = LITERAL("\x20\x01\x22\x03\x02\xac\x02"                   /* ints 1, [2, 300] */
                           "\x08\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"   /* number -1 */
                           "\x2d\0\0\x80\x3f\x2a\x04\0\0\0\xc0"             /* floats 1, [-2] */
                           "\x41\1\2\3\4\5\6\7\x08\x4a\x01?"                /* unknown fields */
                           "\x32\x02\x08\x07\x32\x03\x12\x01n\x1a\x02\0z"); /* inner twice, raw */
    const Sample *sample = proto_decode(scratch, &Sample_schema, source);
    assert_no_error(scratch->error);
    assert_int_equal(sample->ints.count, 3);
    assert_memory_equal(sample->ints.items, ((int64_t[]){1, 2, 300}), 3 * sizeof(int64_t));
    assert_memory_equal(sample->floats.items, ((float[]){1, -2}), 2 * sizeof(float));
    assert_true(sample->number == -1 && sample->inner->number == 7);
    assert_string_equal(sample->inner->name, "n");
    assert_ptr_equal(sample->raw.data, source.data + source.size - 2);
    assert_true(PROTO_HAS(sample, 3) && !PROTO_HAS(sample, 2));
}

TEST(damaged_binary_is_refused) {
    const struct {
        Bytes source;
        const char *message;
    } cases[] = {
        {LITERAL("\x1a\x05xy"), "cut short: reading stopped in 'raw'"},
        {LITERAL("\x1a\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"), "cut short"},
        {LITERAL("\x08\x80"), "cut short"},
        {LITERAL("\0\0"), "damaged"},
        {LITERAL("\x22\x02\x01\x80"), "malformed in 'ints'"},
        {LITERAL("\x2a\x03xyz"), "incomplete in 'floats'"},
        {LITERAL("\x0a\x02\x01\x02"), "wrong type is in 'number'"},
        {LITERAL("\x12\x03x\0y"), "NUL"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assert_null(proto_decode(scratch, &Sample_schema, cases[i].source));
        assert_scratch_error(FUSEL_INVALID, cases[i].message);
    }
}

TEST(text_takes_every_spelling) {
    const Sample *sample = parse("# a comment\r\nnumber: - 0x10; ints: [1, 010, true] ints: -1,\n"
                                 "floats: [1.5f, -inf, Infinity, .5e+1, -0, 3.4028235e38, nan] floats: []\n"
                                 "unknown { a: [-1, 'x', < b: c >] [ext.name]: 1e-3 [host/Type] {} }\n"
                                 "inner: < name: 'a#' # between\n \"b\" > more [{ number: 1 }, {}] more {}");
    assert_no_error(scratch->error);
    assert_int_equal(sample->number, -16);
    assert_memory_equal(sample->ints.items, ((int64_t[]){1, 8, 1, -1}), 4 * sizeof(int64_t));
    assert_memory_equal(sample->floats.items,
                        ((float[]){1.5F, -INFINITY, INFINITY, 5, -0.0F, 0x1.fffffep127F}), 6 * sizeof(float));
    assert_true(isnan(sample->floats.items[6]));
    assert_string_equal(sample->inner->name, "a#b");
    assert_int_equal(sample->more.count, 3);
}

TEST(text_takes_every_escape) {
    Bytes raw =
        parse("raw: '\\a\\b\\f\\n\\r\\t\\v\\\\\\'\\\"\\?\\0\\1234\\x7\\xffz\\u00e9\\U0001F600\\ud83d\\ude00'")
            ->raw;
    Bytes expected = LITERAL("\a\b\f\n\r\t\v\\'\"?\0S4\x07\xffz\xc3\xa9\xf0\x9f\x98\x80\xf0\x9f\x98\x80");
    assert_int_equal(raw.size, expected.size);
    assert_memory_equal(raw.data, expected.data, raw.size);
}

TEST(text_errors_give_their_place) {
    static const char *const cases[][2] = {
        {"inner {\r\n  number: 1.5\r\n}",
         "line 2, column 11: expected an integer of at most 64 bits, found '1.5'"},
        {"number: 18446744073709551616", "line 1, column 9: expected an integer"},
        {"number: -9223372036854775809", "expected an integer"},
        {"number: 9223372036854775808", "column 9: this number does not fit in 'number'"},
        {"inner {\n\n", "line 3, column 1: expected a field or '}', but the file ends"},
        {"inner { >", "expected a field or '}', found '>'"},
        {"name: 'open\n'", "line 1, column 7: this string is not closed"},
        {"name: '\\q'", "escape is not valid"},
        {"name: '\\400'", "escape is not valid"},
        {"name: bare", "expected a string in quotes, found 'bare'"},
        {"floats: 1,5", "expected ':' or '{'"},
        {"floats: [1 2]", "expected ',' or ']'"},
        {"number: 1 number: 2", "column 11: 'number' is given twice"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assert_null(parse(cases[i][0]));
        assert_scratch_error(FUSEL_INVALID, cases[i][1]);
    }
}

TEST(nesting_is_limited_in_both_forms) {
    enum { DEPTH = 5000 };
    Text text = {.cx = scratch}, binary = {.cx = scratch};
    for (int left = DEPTH - 1; left >= 0; left--) {
        text_put(&text, "unknown{");
        text_append(&binary, (char[]){0x32, (char)(3 * left | 0x80), (char)(3 * left >> 7)}, 3);
    }
    assert_null(parse(text.data));
    assert_scratch_error(FUSEL_INVALID, "nested past the limit");
    assert_null(proto_decode(scratch, &Sample_schema, (Bytes){binary.data, binary.length}));
    assert_scratch_error(FUSEL_INVALID, "nested past the limit");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(binary_lists_may_be_packed_or_not_and_bytes_are_not_copied),
        SCRATCH_TEST(damaged_binary_is_refused),
        SCRATCH_TEST(text_takes_every_spelling),
        SCRATCH_TEST(text_takes_every_escape),
        SCRATCH_TEST(text_errors_give_their_place),
        SCRATCH_TEST(nesting_is_limited_in_both_forms),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
