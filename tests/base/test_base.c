#include <string.h>

#include "base/map.h"
#include "base/memory.h"
#include "base/shape.h"
#include "base/text.h"
#include "support/testing.h"

TEST(first_error_is_kept_and_control_characters_are_masked) {
    Error error = {0};
    error_at(&error, FUSEL_INVALID, &(Origin){.name = "a\x1b[2Jb", .op = "Add"}, "takes %d inputs", 2);
    error_set(&error, FUSEL_INTERNAL, "later");
    error_prefix(&error, "model.pb");
    assert_int_equal(error.status, FUSEL_INVALID);
    assert_string_equal(error.message, "model.pb: node 'a?[2Jb' (Add): takes 2 inputs");
}

TEST(arena_reports_overflow_and_exhaustion) {
    Error error = {0};
    Context cx = {.error = &error};
    assert_null(context_alloc(&cx, SIZE_MAX / 2, 4));
    assert_int_equal(error.status, FUSEL_NO_MEMORY);
    error_clear(&error);
    memory_fail_after(0);
    assert_null(context_alloc(&cx, 1, 1));
    assert_int_equal(error.status, FUSEL_NO_MEMORY);
    context_release(&cx);
}

TEST(formatted_text_is_whole_at_every_length) {
    Context cx = {.error = &(Error){0}};
    for (int length = 1; length < 1100; length++) {
        const char *text = context_format(&cx, "%*d", length, 7);
        assert_int_equal(strlen(text), length);
        assert_int_equal(text[length - 1], '7');
    }
    context_release(&cx);
}

TEST(lists_maps_and_text_keep_their_contents_as_they_grow) {
    Error error = {0};
    Context cx = {.error = &error};
    LIST(char *) keys = {0};
    Map map = {0};
    Text text = {.cx = &cx};
    for (int i = 0; i < 1000; i++) {
        char *key = context_format(&cx, "key %d", i);
        assert_true(LIST_PUSH(&cx, keys, key) && map_put(&cx, &map, key, strlen(key), key));
        text_print(&text, "%03d", i);
    }
    for (int i = 0; i < keys.count; i++)
        assert_ptr_equal(map_get(&map, keys.items[i], strlen(keys.items[i])), keys.items[i]);
    assert_null(map_get(&map, "key", 3));
    assert_memory_equal(text.data, "000001", 6);
    assert_string_equal(text.data + 2994, "998999");
    context_release(&cx);
}

TEST(shapes_that_overflow_have_no_count) {
    assert_int_equal(shape_count(&(Shape){2, {3, 4}}), 12);
    assert_int_equal(shape_count(&(Shape){2, {0, 4}}), 0);
    assert_int_equal(shape_count(&(Shape){3, {0, INT64_MAX, 2}}), -1);
    assert_string_equal(shape_text(&(Shape){2, {FUSEL_UNKNOWN, 4}}).text, "[?,4]");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(first_error_is_kept_and_control_characters_are_masked),
        cmocka_unit_test(arena_reports_overflow_and_exhaustion),
        cmocka_unit_test(formatted_text_is_whole_at_every_length),
        cmocka_unit_test(lists_maps_and_text_keep_their_contents_as_they_grow),
        cmocka_unit_test(shapes_that_overflow_have_no_count),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
